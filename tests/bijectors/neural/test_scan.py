import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
import distributions as d
from tests.bijectors.neural.helpers import assert_trees_close, key, moved, noise

pytestmark = pytest.mark.slow


def layers():
    orders = [2, 0, 1], [0, 2, 1]
    made = [b.Coupling(k, 3, hidden=(4,), condition_features=1) for k in jax.random.split(key())]
    return moved([b.Sequential([f, b.Permute(p)]) for f, p in zip(made, orders, strict=True)])


@functools.partial(jax.jit, static_argnums=0)
def gradients(combine, layers, x, condition):
    def total(layers, x, condition):
        whole = combine(layers)
        y, log_det = whole.forward_and_log_det(x, condition=condition)
        z, more = whole.inverse_and_log_det(jnp.sin(y), condition=condition)
        return (jnp.cos(z).sum(-1) * log_det + more).sum()

    return jax.value_and_grad(total, (0, 1, 2))(layers, x, condition)


@pytest.mark.parametrize(
    ("memory", "batch"),
    [("store", (5,)), ("checkpoint", (5,)), ("reversible", (5,)), ("store", ())],
)
def test_values_and_gradients_match_sequential(memory, batch, x64):
    arguments = layers(), noise(*batch, 3), noise(1)
    scanned = gradients(functools.partial(b.Scan, memory=memory), *arguments)
    assert_trees_close(scanned, gradients(b.Sequential, *arguments), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("depth", [2, 20])
def test_the_default_has_forward_mode_and_second_derivatives(depth, x64):
    stack = b.Scan([b.Lambda(jnp.arcsinh, jnp.sinh)] * depth)
    x, first, second = 3.0, 1.0, 0.0
    for _ in range(depth):
        root = np.hypot(1, x)
        x, first, second = np.arcsinh(x), first / root, second / root - x * first**2 / root**3
    assert_allclose(jax.jit(jax.hessian(stack.forward))(3.0), second, rtol=1e-10)


def test_reversible_memory_does_not_grow_with_depth():
    layer = b.Coupling(key(), 4, hidden=(16,))

    def temporary_bytes(memory, depth):
        gradient = jax.grad(lambda stack, x: stack.inverse_log_det_jacobian(x).sum())
        lowered = jax.jit(gradient).lower(b.Scan([layer] * depth, memory=memory), noise(2048, 4))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    shallow, deep = temporary_bytes("reversible", 8), temporary_bytes("reversible", 64)
    assert deep < 1.1 * shallow
    assert temporary_bytes("store", 64) > 5 * deep


@pytest.mark.parametrize("memory", ["auto", "reversible"])
def test_layers_with_a_smaller_range_keep_the_support_exact(memory):
    stack = b.Scan([b.Sequential([b.Exp(), b.Affine(s)]) for s in (0.0, 2.0)], memory=memory)
    flow = d.Transformed(d.Normal(), stack)
    assert_allclose(flow.support.low, 3.0)
    score = jax.jit(jax.value_and_grad(lambda flow, y: flow.log_prob(y), (0, 1)))
    value, gradient = score(flow, 2.5)
    assert value == -np.inf
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradient))
    # The density of exp(exp(x)) at e, where x is 0.
    assert_allclose(score(flow, 2 + np.e)[0], -0.5 * np.log(2 * np.pi) - 1, rtol=1e-5)


def test_layers_built_under_vmap_and_batched_layers():
    stack = b.Scan(jax.vmap(lambda s: b.Affine(jnp.array([0.0, 1.0]), s))(np.float32([2, -3])))
    assert (stack.depth, stack.batch_shape) == (2, (2,))
    assert_trees_close(stack.forward_and_log_det(1.0), (np.array([-6, -8]), np.log(6)), rtol=1e-6)
    assert_allclose(d.Transformed(d.Normal(), stack).cdf(-2.0), [0.3694413, 0.5], rtol=1e-6)


def test_every_slice_is_validated_again():
    stack = b.Scan([b.Affine(0.0, 2.0), b.Affine(0.0, 1.0)])
    stack._validate_tree()
    with pytest.raises(ValueError, match="scale must be"):
        jax.tree.map(lambda leaf: leaf - 1, stack)._validate_tree()
    with pytest.raises(ValueError, match="leading axis of length 3"):
        stack.replace(depth=3)
    with pytest.raises(ValueError, match="one permutation for each layer"):
        b.Scan(layers()).replace(permutations=b.core.Indices([0, 1, 2, 0, 0, 1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b.Scan([]), "empty"),
        (lambda: b.Scan(b.Affine()), "no leading axis"),
        (lambda: b.Scan([b.Affine(), b.Exp()]), r"layers\[1\] differs"),
        (lambda: b.Scan([b.Affine(), b.Affine([1.0, 2.0])]), r"shift has shape \(\) in"),
        (lambda: b.Scan([b.Reshape(4, (2, 2))]), "must keep the shape"),
        (lambda: b.Scan([b.Reshape((1, 4), (2, 2))]).forward(noise(1, 4)), "must keep the shape"),
        (lambda: b.Scan([b.Affine()], memory="none"), "memory must be one of"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
