"""A transformer and a network of a user's own need this file and no other."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
import distributions as d
from bijectors.testing import check_bijector
from tests.bijectors.neural.helpers import key, moved, noise


class Bend(b.Bijector):
    """A hyperbola, whose slope goes from `below` to `above`."""

    middle: jax.Array = b.param(default=0.0, role="location")
    below: jax.Array = b.param(b.constraints.positive, default=1.0)
    above: jax.Array = b.param(b.constraints.positive, default=1.0)

    def _offset_limits(self):
        return {"below": 2.0}

    def _log_slope(self, w):
        return jnp.log((self.above * w + self.below / w) / (w + 1 / w))

    def _forward_and_log_det(self, x, condition):
        w = x + jnp.sqrt(1 + x * x)
        return self.middle + (self.above * w - self.below / w) / 2, self._log_slope(w)

    def _inverse_and_log_det(self, y, condition):
        gap = y - self.middle
        w = (gap + jnp.sqrt(gap * gap + self.above * self.below)) / self.above
        return (w - 1 / w) / 2, -self._log_slope(w)


class Slide(b.Bijector):
    """A shift that a network moves without limit."""

    by: jax.Array = b.param(default=0.0)

    def _modulated(self, outputs, x, inverse):
        shift = self.by + outputs[0]
        return x - shift if inverse else x + shift, jnp.zeros_like(x)

    def _forward_and_log_det(self, x, condition):
        return x + self.by, 0.0

    def _inverse_and_log_det(self, y, condition):
        return y - self.by, 0.0


class Doubled(b.Affine):
    """Another map under the fields of `Affine`."""

    def _forward_and_log_det(self, x, condition):
        return self.shift + 2 * self.scale * x, jnp.log(2 * self.scale)


class Sines(b.Module):
    inner: jax.Array = b.param()
    outer: jax.Array = b.param()

    def __init__(self, key, n_in, n_out):
        first, second = jax.random.split(key)
        self.inner = jax.random.normal(first, (16, n_in + 1))
        self.outer = jax.random.normal(second, (n_out, 16)) / 4

    def __call__(self, x):
        return self.outer @ jnp.sin(self.inner @ jnp.append(x, 1.0))


def saturated(transformer):
    """A layer over one feature whose network's outputs are all 1,000."""
    layer = b.Coupling(key(), 1, transformer=transformer, hidden=())
    return layer.replace(conditioner=jax.tree.map(lambda a: a * 0 + 1000, layer.conditioner))


def test_fields_and_methods_say_how_far_a_network_moves_them():
    y = saturated(Bend()).forward([[-0.75], [0.0], [0.75]])[:, 0]  # w is 1/2, 1 and 2.
    below, above = np.exp([2, 4])
    expected = 30 + np.array([above / 4 - below, (above - below) / 2, above - below / 4])
    assert_allclose(y, expected, rtol=1e-6)
    assert_allclose(saturated(Slide(0.5)).forward([1.0]), 1001.5)


def test_a_subclass_does_not_inherit_a_shortcut_for_another_map():
    assert_allclose(saturated(Doubled()).forward([1.0]), 30 + 2 * np.exp(4), rtol=1e-6)


@pytest.mark.slow
def test_it_is_a_bijector_in_an_autoregressive_layer():
    layer = b.MaskedAutoregressive(key(), 2, transformer=Bend(), hidden=())
    check_bijector(moved(layer), noise(4, 2))


@pytest.mark.slow
def test_both_are_fitted_and_saved(tmp_path):
    z = noise(3000, 2)
    root = np.hypot(1, z[:, 1])
    bent, slope = 0.5 * z[:, 1] + 0.3 * root, 0.5 + 0.3 * z[:, 1] / root
    data = np.stack([z[:, 0], np.sin(z[:, 0]) + bent], -1)
    truth = np.mean(-0.5 * (z**2).sum(-1) - np.log(2 * np.pi * slope))
    layer = b.Coupling(key(), 2, transformer=Bend(), conditioner=Sines)
    model = d.fit(key(), d.Transformed(d.StandardNormal((2,)), layer), data, progress=False).model
    assert abs(model.log_prob(data).mean() - truth) < 0.03

    d.save(tmp_path / "flow", model)
    loaded = d.load(tmp_path / "flow", classes=[Bend, Sines])
    assert_allclose(loaded.log_prob(data), model.log_prob(data))
