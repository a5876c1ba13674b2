"""The code that is lowered for an accelerator: what it holds, and what it computes on a CPU."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
import distributions as d
from tests.bijectors.neural.helpers import assert_trees_close, key, moved, noise
from tests.bijectors.neural.test_layers import one_pass_per_feature


def lowered(function, *arguments, platform="cuda"):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


def run_cuda_code(function, *arguments):
    """The results of the code that a GPU would be given, on whatever device is here."""
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(function(*structure.unflatten(leaves))))
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    exported = jax.export.export(flat, platforms=["cuda"], disabled_checks=anywhere)(*leaves)
    return jax.jit(exported.call)(*leaves)


def loops(code):
    return code.count("stablehlo.while")


def precisions(code):
    """How many products ask for the highest precision, and how many do not."""
    products = re.findall(r"stablehlo\.dot_general.*", code)
    highest = sum("[HIGHEST, HIGHEST]" in product for product in products)
    return highest, len(products) - highest


def affine_flow(make, features, **options):
    return make(key(), features, transformer=b.Affine(), **options)


def log_prob(flow, x):
    return flow.log_prob(x)


def sample(flow):
    return flow.sample(key(), 4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("make", [d.coupling_flow, d.autoregressive_flow])
def test_log_prob_and_its_gradient_have_no_loop(make, platform):
    arguments = affine_flow(make, 6, hidden=(4,)), noise(4, 6)
    both = jax.value_and_grad(lambda flow, x: flow.log_prob(x).sum())
    assert loops(lowered(both, *arguments, platform=platform)) == 0
    assert (
        loops(lowered(log_prob, *arguments, platform="cpu")) == 2
    )  # Layers, and a triangle's rows.


def test_a_deep_stack_stays_a_loop():
    flow = affine_flow(d.coupling_flow, 2, layers=9, hidden=(4,))
    assert loops(lowered(log_prob, flow, noise(4, 2))) == 1


def test_a_conditioner_is_one_product_for_each_of_its_layers():
    wide = b.MaskedAutoregressive(key(), 6, hidden=(192, 192)), noise(4, 6)
    assert precisions(lowered(b.Bijector.inverse, *wide)) == (3, 0)
    assert precisions(lowered(b.Bijector.inverse, *wide, platform="cpu"))[0] > 3
    narrow = b.Coupling(key(), 4, hidden=(4,)), noise(4, 4)
    assert precisions(lowered(b.Bijector.inverse, *narrow)) == (2, 0)
    assert precisions(lowered(b.Bijector.inverse, *narrow, platform="cpu")) == (0, 0)


def test_the_sampler_is_one_loop_with_one_product_for_each_layer():
    arguments = b.MaskedAutoregressive(key(), 64, hidden=(256, 256)), noise(4, 64)
    code = lowered(b.Bijector.forward, *arguments)
    assert (loops(code), precisions(code)) == (1, (3, 0))  # The steps of a turn share a function.
    assert loops(lowered(b.Bijector.forward, *arguments, platform="cpu")) == 2


@pytest.mark.parametrize("method", [sample, lambda flow: flow.log_prob(noise(4, 3))])
def test_a_users_precision_lowers_the_conditioners_and_nothing_else(method):
    flow = affine_flow(d.autoregressive_flow, 3, layers=1, hidden=(4,))
    highest, others = precisions(lowered(method, flow))
    with jax.default_matmul_precision("tensorfloat32"):
        assert precisions(lowered(method, flow)) == (1, highest - 1)  # The triangular layer's.
    assert (others, highest > 1) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize(("features", "hidden", "conditions"), [(6, (200,), None), (131, (7,), 2)])
def test_both_directions_match_one_plain_pass_per_feature(features, hidden, conditions, x64):
    layer = b.MaskedAutoregressive(key(), features, hidden=hidden, condition_features=conditions)
    layer, x = moved(layer, 0.1), noise(3, features)
    condition = conditions and noise(3, conditions, seed=2)
    arguments = layer.conditioner, x, condition

    def with_gradient(method):
        def total(conditioner, x, condition):
            y, log_det = method(layer.replace(conditioner=conditioner), x, condition)
            return jnp.sin(y).sum() + log_det.sum(), (y, log_det)

        return jax.grad(total, (0, 1), has_aux=True)

    forward = with_gradient(lambda layer, x, c: layer.forward_and_log_det(x, condition=c))
    plain = jax.jit(with_gradient(one_pass_per_feature))(*arguments)
    assert_trees_close(run_cuda_code(forward, *arguments), plain, rtol=1e-9, atol=1e-10)

    y, log_det = plain[1]
    back = run_cuda_code(lambda f, y: f.inverse_and_log_det(y, condition=condition), layer, y)
    assert_trees_close(back, (x, -log_det), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["store", "checkpoint", "reversible"])
def test_an_unrolled_stack_matches_its_layers_in_turn(memory, x64):
    layers = moved([b.Coupling(k, 3, hidden=(4,)) for k in jax.random.split(key())])

    def measure(combine):
        def total(layers, x):
            z, log_det = combine(layers).inverse_and_log_det(x)
            return (jnp.cos(z).sum(-1) * log_det).sum()

        return jax.value_and_grad(total, (0, 1))

    found = run_cuda_code(measure(lambda f: b.Scan(f, memory=memory)), layers, noise(5, 3))
    expected = jax.jit(measure(b.Sequential))(layers, noise(5, 3))
    assert_trees_close(found, expected, rtol=1e-9, atol=1e-11)


def test_linear_maps_match_numpy(x64):
    lower, vectors, y = np.tril(noise(2, 5, 5)) + 3 * np.eye(5), noise(2, 5), noise(2, 5, seed=1)
    solved = run_cuda_code(b.Bijector.inverse, b.TriangularLinear(lower), y)[0]
    assert_allclose(solved, np.linalg.solve(lower, y[..., None])[..., 0], rtol=1e-12)
    first, second = (np.eye(5) - 2 * np.outer(v, v) / (v @ v) for v in vectors)
    reflected = run_cuda_code(b.Bijector.inverse, b.Householder(vectors), y)[0]
    assert_allclose(reflected, y @ second @ first, rtol=1e-12)
