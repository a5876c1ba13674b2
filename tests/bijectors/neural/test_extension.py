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
    """Slopes `below` and `above` on the two sides of `middle`."""

    middle: jax.Array = b.param(default=0.0, role="location")
    below: jax.Array = b.param(b.constraints.positive, default=1.0)
    above: jax.Array = b.param(b.constraints.positive, default=1.0)

    def _offset_limits(self):
        return {"below": 2.0}

    def _forward_and_log_det(self, x, condition):
        slope = jnp.where(x < 0, self.below, self.above)
        return self.middle + slope * x, jnp.log(slope)

    def _inverse_and_log_det(self, y, condition):
        slope = jnp.where(y < self.middle, self.below, self.above)
        return (y - self.middle) / slope, -jnp.log(slope)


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
    y = saturated(Bend()).forward([[-1.0], [0.0], [1.0]])[:, 0]
    assert_allclose(y, [30 - np.exp(2), 30, 30 + np.exp(4)], rtol=1e-6)
    assert_allclose(saturated(Slide(0.5)).forward([1.0]), 1001.5)


def test_a_subclass_does_not_inherit_a_shortcut_for_another_map():
    assert_allclose(saturated(Doubled()).forward([1.0]), 30 + 2 * np.exp(4), rtol=1e-6)


@pytest.mark.slow
def test_it_is_a_bijector_in_an_autoregressive_layer():
    layer = b.MaskedAutoregressive(key(), 2, transformer=Bend(), hidden=(3,))
    check_bijector(moved(layer), noise(4, 2))


@pytest.mark.slow
def test_both_are_fitted_and_saved(tmp_path):
    z = noise(3000, 2)
    slopes = np.where(z[:, 1] < 0, 0.5, 1.0)
    data = np.stack([z[:, 0], np.sin(z[:, 0]) + 0.5 * slopes * z[:, 1]], -1)
    truth = np.mean(-0.5 * (z**2).sum(-1) - np.log(np.pi * slopes))
    transformer = b.Sequential([Bend(), b.Affine()])
    layer = b.Coupling(key(), 2, transformer=transformer, conditioner=Sines)
    model = d.fit(key(), d.Transformed(d.StandardNormal((2,)), layer), data, progress=False).model
    assert abs(model.log_prob(data).mean() - truth) < 0.1  # A normal is 0.6 short.

    d.save(tmp_path / "flow", model)
    loaded = d.load(tmp_path / "flow", classes=[Bend, Sines])
    assert_allclose(loaded.log_prob(data), model.log_prob(data))
