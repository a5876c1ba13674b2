"""The four networks, and `EmbedCondition`."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
from bijectors import networks
from distributions import coupling_flow
from tests.bijectors.neural.helpers import assert_finite, key, noise

SHAPES = {"MLP": (2,), "SetEncoder": (5, 2), "SeriesEncoder": (5, 2), "ConvNet": (3, 4, 2)}


@pytest.mark.parametrize("name", SHAPES)
def test_rows_are_apart_order_counts_but_for_sets_and_extremes_are_finite(name):
    network, x = getattr(networks, name)(key(), 2, 3, hidden=(4, 4)), noise(*SHAPES[name])
    batch = np.stack([x, x[::-1], x, 0 * x, (1e9 if name == "MLP" else 1e30) * x])

    def total(network, x):
        return (y := network(x)).sum(), y

    gradients, y = jax.jit(jax.grad(total, (0, 1), has_aux=True))(network, batch)
    assert y.shape == (5, 3)
    assert_allclose(y[0], y[2], atol=1e-6)
    assert np.allclose(y[0], y[1], atol=1e-5) == (name == "SetEncoder")
    assert_finite((y, gradients))
    with pytest.raises(ValueError, match=f"{name}: expected a shape"):
        network(x[..., :1])


@pytest.mark.parametrize("conditions", [(), (3,)])
def test_the_embedding_runs_once_for_each_condition(conditions):
    seen = []

    def embedding(condition):
        jax.debug.callback(seen.append, condition)
        return condition.mean(0)

    options = {"layers": 2, "transformer": b.Affine(), "hidden": (2,)}
    flow = coupling_flow(key(), 2, embedding=embedding, condition_shape=(4, 2), **options)
    draws = flow.sample(key(), 50, condition=noise(*conditions, 4, 2))
    flow.log_prob(draws, condition=noise(*conditions, 4, 2)).block_until_ready()
    jax.effects_barrier()
    assert len(seen) == 2 * np.prod(conditions)


def test_an_embedding_must_fit_its_layer_and_its_condition():
    layer, network = b.Coupling(key(), 2, condition_features=3), networks.MLP(key(), 2, 4)
    with pytest.raises(ValueError, match="condition_features=4"):
        b.EmbedCondition(layer, network, (2,))
    with pytest.raises(ValueError, match=r"cannot take an input of shape \(5,\)"):
        b.EmbedCondition(layer, network, (5,))
    with pytest.raises(ValueError, match="to one vector"):
        b.EmbedCondition(layer, network, (5, 2))
    with pytest.raises(TypeError, match="must be a network"):
        b.EmbedCondition(layer, networks.MLP, (2,))


@pytest.mark.parametrize("library", ["equinox", "flax.nnx"])
def test_networks_of_other_libraries_are_trainable(library):
    nn = pytest.importorskip(library, exc_type=ImportError)
    network = (
        nn.nn.Linear(2, 3, key=key()) if library == "equinox" else nn.Linear(2, 3, rngs=nn.Rngs(0))
    )
    layer = b.EmbedCondition(b.Coupling(key(), 2, condition_features=3), network, 2)
    assert sum(path.startswith("embedding.") for path in b.unconstrain(layer)[0]) == 2
    assert_allclose(jax.jit(layer.embed)(noise(2)), network(noise(2)), atol=1e-6)
