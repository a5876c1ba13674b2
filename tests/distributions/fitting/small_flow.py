"""One small conditional flow and its data, so that the tests of training compile it once."""

import jax
import numpy as np

from bijectors import Affine
from distributions import autoregressive_flow, fit


def flow(seed=0, **options):
    options = {"layers": 1, "transformer": Affine(), "hidden": (16,)} | options
    return autoregressive_flow(jax.random.key(seed), 2, condition_features=1, **options)


def banana(seed, rows):
    """`x ~ N(c, 0.5²)` and `y ~ N(x², 0.5²)`, whose entropy given `c` is `ENTROPY`."""
    c, u, v = np.random.default_rng(seed).normal(size=(3, rows))
    x = c + 0.5 * u
    return np.column_stack([x, x**2 + 0.5 * v]), c[:, None]


ENTROPY = np.log(2 * np.pi * np.e * 0.25)
DATA, CONDITION = banana(0, 2003)


def fitted(model=None, data=DATA, seed=1, **options):
    options = {"condition": CONDITION, "progress": False} | options
    return fit(jax.random.key(seed), model or flow(), data, **options)


def assert_same(first, second):
    assert jax.tree.structure(first.model) == jax.tree.structure(second.model)
    jax.tree.map(np.testing.assert_array_equal, first.model, second.model)
    np.testing.assert_array_equal(first.losses, second.losses)
    np.testing.assert_array_equal(first.validation_losses, second.validation_losses)
