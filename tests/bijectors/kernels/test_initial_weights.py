"""Building a model draws JAX's own random numbers, and compiles next to nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bijectors as b
import distributions as d
from bijectors.kernels.initial_weights import split_key, symmetric_uniform

BOX = b.constraints.interval([0.0, 1.0], [2.0, 3.0])
# Each with the most programs that it may compile. Gates take their biases from one.
MODELS = {
    "coupling": (lambda key: d.coupling_flow(key, 7, hidden=(11, 13)), 0),
    "conditional": (
        lambda key: d.autoregressive_flow(key, 6, condition_features=5, fast="sample"),
        0,
    ),
    "bounded": (lambda key: d.coupling_flow(key, 2, support=BOX), 0),
    "periodic": (lambda key: d.coupling_flow(key, 3, periodic=(1,)), 0),
    "continuous": (lambda key: d.continuous_flow(key, 9), 0),
    "series": (lambda key: d.TimeSeriesFlow(key, 3, length=10, hidden_size=17), 1),
    "family": (lambda key: d.SinhArcsinhNormal(np.zeros(19)), 0),
}


@pytest.mark.parametrize("name", MODELS)
def test_building_compiles_next_to_nothing(name, caplog):
    (make, most), key = MODELS[name], jax.random.key(0)
    split_key(key, 2)  # The one program that all models share.
    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(np.float32(1))  # To show that the log has what is counted.
        make(key)
    programs = [line.split()[1] for line in caplog.messages if line.startswith("Compiling ")]
    assert 1 <= len(programs) <= 1 + most, programs


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_the_host_draws_the_bits_that_jax_does(make_key, wide):
    with jax.enable_x64(wide):
        keys, expected = split_key(make_key(7), 3), jax.random.split(make_key(7), 3)
        assert_array_equal(
            [jax.random.key_data(key) for key in keys], jax.random.key_data(expected)
        )
        drawn = symmetric_uniform(keys[1], (40, 7), 0.37)
        assert isinstance(drawn, np.ndarray)
        assert_array_equal(drawn, jax.random.uniform(keys[1], (40, 7), float, -0.37, 0.37))


def test_a_traced_key_builds_the_same_layer():
    def make(key):
        return b.Coupling(key, 2, hidden=(3,))

    key = jax.random.key(3)
    assert jax.tree.all(jax.tree.map(jnp.array_equal, jax.jit(make)(key), make(key)))
