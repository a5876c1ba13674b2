import copy
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bijectors as b
import distributions as d
from bijectors.networks.dense import Dense
from tests.bijectors.neural.helpers import assert_trees_close, key, moved, noise


def equinox_network(key, n_in, n_out):
    return eqx.nn.MLP(n_in, n_out, 16, 1, activation=jnp.tanh, key=key)


@functools.cache
def flax_class():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # It lags behind the newest JAX.

    class FlaxNetwork(nnx.Module):
        def __init__(self, key, n_in, n_out):
            rngs = nnx.Rngs(key)
            self.first = nnx.Linear(n_in, 16, rngs=rngs)
            self.last = nnx.Linear(16, n_out, rngs=rngs)
            self.dropout = nnx.Dropout(0.1, deterministic=True, rngs=rngs)  # A key and a counter.

        def __call__(self, x):
            return self.last(self.dropout(jnp.tanh(self.first(x))))

    return FlaxNetwork


def flax_network(key, n_in, n_out):
    return flax_class()(key, n_in, n_out)


@pytest.mark.parametrize("make", [equinox_network, flax_network])
@pytest.mark.slow
def test_a_users_network_starts_as_the_identity_and_is_fitted(make):
    layer = b.Coupling(key(), 2, conditioner=make)
    assert all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(layer))
    for twin in (copy.deepcopy(layer), b.Coupling(key(), 2, conditioner=make)):
        assert jax.tree.structure(twin) == jax.tree.structure(layer)

    z = noise(2000, 2)
    data = np.stack([z[:, 0], np.sin(2 * z[:, 0]) + 0.3 * z[:, 1]], -1)
    assert_trees_close(layer.inverse_and_log_det(data), (data, 0.0))

    flow = d.Transformed(d.StandardNormal((2,)), layer)
    fitted = d.fit(key(), flow, data, steps=1500, progress=False).model
    truth = np.mean(-0.5 * (z**2).sum(-1) - np.log(2 * np.pi * 0.3))
    assert abs(fitted.log_prob(data).mean() - truth) < 0.1
    assert type(fitted.bijector.conditioner.network) is type(make(key(), 1, 2))


def test_a_network_that_is_a_module_can_be_saved(tmp_path):
    layer = moved(b.Coupling(key(), 2, conditioner=Dense))
    d.save(tmp_path / "layer", layer)
    assert_trees_close(d.load(tmp_path / "layer").forward([1.0, 2.0]), layer.forward([1.0, 2.0]))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        ("mlp", TypeError, "must be a function"),
        (lambda *_: {}, TypeError, "can be called"),
        (lambda *_: jnp.tanh, ValueError, "shape \\(1,\\) to \\(2,\\)"),
    ],
)
def test_bad_conditioners(make, error, message):
    with pytest.raises(error, match=message):
        b.Coupling(key(), 2, conditioner=make)
