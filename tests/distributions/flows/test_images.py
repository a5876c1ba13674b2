"""`image_flow`, and the pieces that take images as images."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import bijectors as b
import distributions as d
from tests.contract.catalog import noise

KEY = jax.random.key(0)
SMALL = {"layers": 1, "width": 4, "blocks": 1}


def moved(model):
    raw, build = b.unconstrain(model)
    return build({path: x + 0.03 * noise(x.shape, path) for path, x in raw.items()})


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(8, 8, 1), (3, 2, 2)])
def test_the_density_is_that_of_the_dense_jacobian(shape, x64):
    flow = moved(d.image_flow(KEY, shape, levels=16, condition_features=2, **SMALL))
    z, given = noise(shape).astype(float), np.array([0.5, -1.0])

    def forward(z):
        return flow.bijector.forward(z, condition=given)

    jacobian = jax.jit(jax.jacfwd(forward))(z).reshape(z.size, z.size)
    expected = stats.norm.logpdf(z).sum() - np.linalg.slogdet(jacobian)[1]
    assert flow.log_prob(forward(z), condition=given) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_integer_images_are_fitted_to_near_their_entropy(tmp_path):
    rng, chances = np.random.default_rng(0), np.array([0.15, 0.7])
    kinds = rng.integers(2, size=3000)
    images = rng.binomial(7, chances[kinds, None, None], (3000, 4, 4)).astype(np.uint8)
    flow = d.image_flow(KEY, (4, 4, 1), levels=8, condition_features=1, **SMALL)
    result = d.fit(KEY, flow, images[500:], condition=kinds[500:], progress=False)
    assert result.converged
    d.save(tmp_path / "flow", result.model)
    model = d.load(tmp_path / "flow")
    bits = model.bits_per_dim(KEY, images[:500], condition=kinds[:500, None])
    exact = -stats.binom(7, chances[kinds[:500], None, None]).logpmf(images[:500]) / np.log(2)
    assert 0 < bits.mean() - exact.mean() < 0.15
    drawn = np.floor(model.sample(KEY, 500, condition=[[0.0], [1.0]]))
    assert {drawn.min(), drawn.max()} == {0, 7}
    np.testing.assert_allclose(drawn.mean((0, 2, 3, 4)), 7 * chances, atol=0.15)


@pytest.mark.parametrize(
    ("scale", "message"), [(1 / 7, "Multiply them by levels - 1"), (2, "outside")]
)
def test_pixels_in_other_units_are_refused(scale, message):
    flow = d.image_flow(KEY, (4, 4, 1), levels=8, **SMALL)
    images = scale * np.random.default_rng(0).integers(8, size=(50, 4, 4, 1))
    with pytest.raises(ValueError, match=message):
        d.fit(KEY, flow, images)
    with pytest.raises(ValueError, match="integers from 0 to 7"):
        flow.bits_per_dim(KEY, images)


class Convolution(eqx.Module):
    layer: eqx.nn.Conv2d

    def __init__(self, key, n_in, n_out):
        self.layer = eqx.nn.Conv2d(n_in, n_out, 3, padding=1, key=key)

    def __call__(self, image):
        return jnp.moveaxis(self.layer(jnp.moveaxis(image, -1, 0)), 0, -1)


@pytest.mark.slow
@pytest.mark.parametrize("mask", ["checkerboard", "~channels"])
def test_a_users_network_and_blockwise_take_images(mask, x64):
    layer = b.Coupling(KEY, (2, 3, 2), mask=mask, conditioner=Convolution)
    both = moved(b.Blockwise([layer, b.Sinh()], [2, 1]))
    x = noise((2, 3, 3)).astype(float)
    y, log_det = both.forward_and_log_det(x)
    jacobian = jax.jacfwd(both.forward)(x).reshape(x.size, x.size)
    assert log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], rel=1e-9)
    np.testing.assert_allclose(y[..., 2], np.sinh(x[..., 2]))
    np.testing.assert_allclose(both.inverse(y), x, atol=1e-12)
    assert np.abs(y - x)[..., :2].max() > 0.01
