"""A large batch in blocks gives what its rows give by themselves, in bounded memory."""

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from tests.bijectors.kernels.test_platforms import loops, lowered
from tests.bijectors.neural.helpers import assert_trees_close, key, moved, noise

ROWS = 2503  # A prime, so the last block is padded.


@pytest.fixture(scope="module")
def flow():
    layer = b.Coupling(key(), 2, hidden=(4096,), condition_features=1)
    return moved(d.Transformed(d.StandardNormal((2,)), layer), 0.01)


def score(flow, x, condition):
    return flow.log_prob(x, condition=condition)


@pytest.mark.slow
@pytest.mark.parametrize("conditions", [(ROWS, 1), (1,)])
def test_a_flow_and_its_gradient_match_single_rows(flow, conditions, x64):
    x, condition, weights = noise(ROWS, 2), noise(*conditions, seed=1), noise(ROWS, seed=2)
    x[5, 0] = np.inf
    single = jax.vmap(score, (None, 0, 0 if len(conditions) == 2 else None))
    assert loops(lowered(score, flow, x, condition, platform="cpu")) == 1
    assert loops(lowered(single, flow, x, condition, platform="cpu")) == 0

    @jax.jit(static_argnums=0)
    def measure(method, *arguments):
        value, pull_back = jax.vjp(method, *arguments)
        return value, pull_back(weights)

    wide = jax.tree.map(np.float64, flow), x, condition
    assert_trees_close(measure(score, *wide), measure(single, *wide), rtol=1e-9, atol=1e-11)


@pytest.mark.slow
def test_draws_in_blocks_are_the_images_of_the_noise(flow):
    condition = noise(ROWS, 1)
    x, log_prob = flow.sample_and_log_prob(key(), condition=condition)
    z = flow.base.sample(key(), ROWS)
    expected, log_det = flow.bijector.forward_and_log_det(z, condition=condition)
    assert_trees_close((x, log_prob), (expected, flow.base.log_prob(z) - log_det), atol=1e-4)


def test_a_gradients_memory_does_not_grow_with_the_batch(flow):
    def temporary_bytes(rows):
        gradient = jax.jit(jax.grad(lambda *arguments: score(*arguments).mean()))
        compiled = gradient.lower(flow, noise(rows, 2), noise(1)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    if jax.default_backend() != "cpu":
        pytest.skip("an accelerator takes a batch whole")
    assert temporary_bytes(20 * 1024) < 1.5 * temporary_bytes(1024)


def test_accelerators_meshes_and_open_sizes_take_the_batch_whole(flow):
    x, condition = noise(4096, 2), noise(1)
    assert loops(lowered(score, flow, x, condition)) == 0
    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    sharded = jax.device_put(x, NamedSharding(mesh, PartitionSpec("rows")))
    assert loops(lowered(score, flow, sharded, condition, platform="cpu")) == 0
    open_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 2"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: score(flow, x, condition)))(open_rows)
    assert loops(exported.mlir_module()) == 0


def test_an_elementwise_models_gradient_matches_the_normal_formula(x64):
    x = np.exp(noise(600_011))
    x[7] = -1.0  # Outside the support.

    def total(shift, x):
        steps = b.Sequential([b.Affine(shift, 2.0), b.Exp()])
        log_prob = d.Transformed(d.StandardNormal(), steps).log_prob(x)
        return log_prob.sum(where=x > 0)

    assert loops(lowered(total, 0.5, x, platform="cpu")) == 0
    assert loops(lowered(jax.grad(total), 0.5, x, platform="cpu")) > 0
    inside = np.delete(x, 7)
    value, slope = jax.jit(jax.value_and_grad(total))(0.5, x)
    assert_allclose(value, stats.lognorm(2.0, scale=np.exp(0.5)).logpdf(inside).sum(), rtol=1e-11)
    assert_allclose(slope, (np.log(inside) - 0.5).sum() / 4, rtol=1e-10)
    assert_allclose(jax.jit(jax.hessian(total))(0.5, x), -len(inside) / 4, rtol=1e-10)
