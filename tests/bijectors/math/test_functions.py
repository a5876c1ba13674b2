"""What `bijectors.math` promises beyond the accuracy standard."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from bijectors import math

UNARY = ["sinh", "asinh", "tanh", "atanh", "log_cosh"]
EVERY = [*UNARY, "elu", "selu"]
X = np.linspace(-0.9, 0.9, 256, dtype=np.float32)


@pytest.mark.parametrize("name", EVERY)
def test_the_backward_pass_keeps_one_array(name):
    pullback = jax.eval_shape(lambda x: jax.vjp(getattr(math, name), x)[1], X)
    assert [leaf.shape for leaf in jax.tree.leaves(pullback)] == [X.shape]


@pytest.mark.parametrize("name", EVERY)
def test_runs_in_place_on_a_donated_buffer(name):
    x = jnp.array(X)
    compiled = jax.jit(getattr(math, name), donate_argnums=0).lower(x).compile()
    memory, address = compiled.memory_analysis(), x.unsafe_buffer_pointer()
    assert memory.alias_size_in_bytes == X.nbytes
    assert memory.temp_size_in_bytes < X.nbytes
    assert compiled(x).unsafe_buffer_pointer() == address
    assert x.is_deleted()


@pytest.mark.parametrize("name", EVERY)
def test_dtype_follows_the_input(name, x64):
    def result(x):
        return jax.eval_shape(getattr(math, name), x).dtype

    for dtype in (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64):
        assert result(np.zeros(3, dtype)) == dtype
    assert result(np.zeros(3, np.int32)) == result(0) == result(0.5) == jnp.float64


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("sinh", [-np.inf, np.inf]),
        ("asinh", [-np.inf, np.inf]),
        ("tanh", [-1, 1]),
        ("log_cosh", [np.inf, np.inf]),
        ("elu", [-1, np.inf]),
    ],
)
def test_limits_and_nan(name, limits):
    got = getattr(math, name)(np.array([-np.inf, np.inf, np.nan], np.float32))
    np.testing.assert_array_equal(got, [*limits, np.nan])


def test_atanh_at_and_beyond_its_ends():
    got = math.atanh(np.array([-1, 1, 1.5, -3, 1e30], np.float32))
    np.testing.assert_array_equal(got, [-np.inf, np.inf, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(("dtype", "rtol"), [(np.complex64, 2e-6), (np.complex128, 4e-15)])
@pytest.mark.parametrize("name", ["sinh", "asinh", "tanh"])
def test_complex_values_and_derivatives(name, dtype, rtol):
    f = getattr(math, name)
    z = [0, 1e-20 + 2e-20j, 0.3 - 0.4j, -1.5 + 2j, 0.5 - 3j, -0.01 - 2.5j, 20 + 1j, -30 - 0.2j]
    z = np.array(z + ([1e25 - 1e24j, 1e-3 + 1j] if name == "asinh" else []), dtype)
    first = jax.grad(f, holomorphic=True)

    def orders(z):
        return f(z), first(z), jax.jvp(first, (z,), (jnp.ones_like(z),))[1]

    with jax.enable_x64(dtype is np.complex128):
        got = jax.jit(jax.vmap(orders))(z)
    for n in range(3):
        with mpmath.workdps(120):
            true = [complex(mpmath.diff(getattr(mpmath, name), complex(v), n)) for v in z]
        assert got[n].dtype == dtype
        np.testing.assert_allclose(got[n], true, rtol=rtol, atol=1e-37)


@pytest.mark.parametrize("name", ["sinh", "asinh", "tanh"])
def test_complex_gradients_follow_the_convention_of_jax(name):
    z = np.array([0.3 - 0.4j, -1.5 + 2j, 0.1 - 3j], np.complex64)

    def gradient(f):
        return jax.jit(jax.grad(lambda z: (jnp.abs(f(z)) + f(z).imag).sum()))(z)

    expected = gradient(getattr(jnp, name))
    np.testing.assert_allclose(gradient(getattr(math, name)), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["atanh", "log_cosh", "elu", "selu"])
def test_the_rest_refuse_complex_input(name):
    with pytest.raises(TypeError, match=f"{name} takes real input"):
        getattr(math, name)(1j)


def test_selu_broadcasts_its_parameters_and_differentiates_them():
    x, alpha, scale = np.array([[-1.0], [2.0]]), np.array([1.0, 2.0, 3.0]), 1.5
    by_x, by_alpha, by_scale = jax.grad(lambda *a: math.selu(*a).sum(), (0, 1, 2))(x, alpha, scale)
    np.testing.assert_allclose(by_x, [[9 / np.e], [4.5]], rtol=1e-6)
    np.testing.assert_allclose(by_alpha, [1.5 * np.expm1(-1)] * 3, rtol=1e-6)
    np.testing.assert_allclose(by_scale, 6 * np.expm1(-1) + 6, rtol=1e-6)


@pytest.mark.parametrize("bad", [0.0, -1, np.nan, np.inf, np.array([1.0, -2.0])])
def test_parameters_must_be_positive_even_under_jit(bad):
    with pytest.raises(ValueError, match="elu: alpha must be positive"):
        jax.jit(lambda x: math.elu(x, bad))(1.0)
    with pytest.raises(ValueError, match="selu: scale must be positive"):
        math.selu(1.0, scale=bad)


def test_second_derivatives_at_zero_survive_a_scan():
    def total(f, x):
        return jax.lax.scan(lambda c, _: (c + f(x), None), 0.0, length=2)[0]

    for f, expected in [(math.log_cosh, 2), (lambda x: math.sinh(x) * math.asinh(x), 4)]:
        assert jax.grad(jax.grad(total, 1), 1)(f, 0.0) == pytest.approx(expected)
