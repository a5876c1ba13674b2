import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bijectors import constraints, math
from tests.bijectors.hyperbolic import reference

LENGTHS = [0.0, 1e-30, 1e-12, 1e-7, 1e-4, 0.02, 0.7, 2.99, 3.01, 6.0, 30.0]
DIRECTION = np.array([0.6, -0.8])


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    with jax.enable_x64(request.param is np.float64):
        yield request.param


def with_derivatives(f):
    def first(z):
        value, pull_back = jax.vjp(f, z)
        (jacobian,) = jax.vmap(pull_back)(jnp.eye(len(value)))
        return jacobian, (value, jacobian)

    def everything(z):
        hessian, lower = jax.jacfwd(first, has_aux=True)(z)
        return *lower, hessian

    return lambda cases: map(np.asarray, jax.jit(jax.vmap(everything))(cases))


def assert_close(got, expected, dtype, slack, floor=1e-100):
    """Every entry is within `slack` roundings of the largest, however tiny that is."""
    limit = slack * float(np.finfo(dtype).eps) * max(np.abs(expected).max(), floor)
    np.testing.assert_allclose(got, expected, rtol=0, atol=limit)


def lift(space):
    return jnp.concatenate([jnp.sqrt(1 + space @ space)[None], space])


@reference.precisely
def test_exp_map_and_its_derivatives_match_mpmath(dtype):
    cases = []
    for space in ([0.0, 0.0], [0.5, 0.9]):
        x = reference.point(reference.exact(space))
        cases += [[*x, *reference.tangent(x, reference.exact(r * DIRECTION))] for r in LENGTHS]
    cases = np.array(cases, dtype)
    results = with_derivatives(lambda z: math.exp_map(z[:3], z[3:]))(cases)
    for case, length, *got in zip(cases, LENGTHS * 2, *results, strict=True):
        true = reference.derivatives(
            lambda z: reference.exp_map(z[:3], z[3:]), reference.exact(case)
        )
        for order in range(3):
            assert_close(got[order], true[order], dtype, 8 * (1 + length))


@reference.precisely
@pytest.mark.slow
def test_log_map_and_its_derivatives_along_the_manifold_match_mpmath(dtype):
    cases = []
    for space in ([0.0, 0.0], [0.5, 0.9]):
        x = reference.point(reference.exact(space))
        for r in LENGTHS:
            y = reference.exp_map(x, reference.tangent(x, reference.exact(r * DIRECTION)))
            cases.append([*x[1:], *y[1:]])
    cases = np.array(cases, dtype)
    results = with_derivatives(lambda z: math.log_map(lift(z[:2]), lift(z[2:])))(cases)

    def truth(z):
        return reference.log_map(reference.point(z[:2]), reference.point(z[2:]))

    for case, length, *got in zip(cases, LENGTHS * 2, *results, strict=True):
        true = reference.derivatives(truth, reference.exact(case))
        assert_close(got[0], true[0], dtype, 8 * (1 + length))
        assert_close(got[1], true[1], dtype, 8 * (1 + length))
        assert_close(got[2], true[2], dtype, 64, floor=1)


@reference.precisely
def test_a_long_step_back_from_far_out_lands_on_the_manifold():
    x = reference.point(reference.exact(1500 * DIRECTION))
    y = reference.point(reference.exact(300 * DIRECTION))
    got = math.exp_map(x.astype(np.float32), reference.log_map(x, y).astype(np.float32))
    np.testing.assert_allclose(got, y.astype(float), rtol=2e-3)
    assert constraints.hyperboloid.contains(got)


def test_maps_broadcast_and_keep_half_precision():
    x = jnp.array([[[1.0, 0.0]], [[1.25, 0.75]]], jnp.bfloat16)
    v = jnp.zeros((3, 2), jnp.bfloat16)
    y = math.exp_map(x, v)
    assert (y.shape, y.dtype) == ((2, 3, 2), jnp.bfloat16)
    np.testing.assert_array_equal(math.log_map(x, y), jnp.zeros_like(y))


@pytest.mark.parametrize("function", [math.exp_map, math.log_map])
@pytest.mark.parametrize(("a", "b"), [([1, 0, 0], [0, 1]), ([1, 0], [0]), ([1], [1]), (1, 1)])
def test_mismatched_coordinates_raise(function, a, b):
    with pytest.raises(ValueError, match=f"{function.__name__}: both arguments need"):
        function(a, b)
