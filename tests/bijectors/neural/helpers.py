"""Transformers, and ways to move a model away from the identity."""

import jax
import jax.numpy as jnp
import numpy as np

import bijectors as b


def key():
    return jax.random.key(0)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(jnp.result_type(float))


class Bump(b.Bijector):
    """A user's own transformer: slopes `left` below 0 and `right` above, then a shift."""

    left: jax.Array = b.param(b.constraints.positive, default=1.0)
    right: jax.Array = b.param(b.constraints.positive, default=1.0)
    by: jax.Array = b.param(default=0.0)

    def _forward_and_log_det(self, x, condition):
        slope = jnp.where(x < 0, self.left, self.right)
        return slope * x + self.by, jnp.log(slope)

    def _inverse_and_log_det(self, y, condition):
        slope = jnp.where(y < self.by, self.left, self.right)
        return (y - self.by) / slope, -jnp.log(slope)


TRANSFORMERS = {
    "affine": b.Affine,
    "spline": lambda: b.RationalQuadraticSpline.identity(3, bound=2.0),
    "sinh-arcsinh": b.SinhArcsinh,
    "sequential": lambda: b.Sequential([b.Inverse(Bump()), b.Affine()]),
    "own": Bump,
}


def moved(model, amount=0.4):
    """`model` with noise on its networks' weights, which may take any value."""
    rng = np.random.default_rng(1)

    def move(path, leaf):
        if "conditioner" not in jax.tree_util.keystr(path):
            return leaf
        return (np.asarray(leaf) + amount * rng.normal(size=leaf.shape)).astype(leaf.dtype)

    return jax.tree.map_with_path(move, model)


def assert_trees_close(got, expected, **tolerances):
    for a, e in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, e, equal_nan=False, **tolerances)


def assert_finite(tree):
    for path, leaf in jax.tree.leaves_with_path(tree):
        assert np.isfinite(leaf).all(), jax.tree_util.keystr(path)
