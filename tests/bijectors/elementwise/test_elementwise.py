"""Known values, outside references, limits and errors of the elementwise bijectors."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import bijectors as b

INF = np.inf


@pytest.mark.parametrize(
    ("method", "x", "expected"),
    [
        (lambda: b.SinhArcsinh(0.5, 2.0).forward, 1.0, 7.890095),
        (lambda: b.SinhArcsinh(0.5, 2.0, rescale=True).forward, 1.0, 1.764279),
        (lambda: b.SinhArcsinh(0.0, 2.0).forward, 3e38, INF),
        (lambda: b.SinhArcsinh(0.0, 2.0).forward_log_det_jacobian, 3e38, 89.98314),
        (lambda: b.SinhArcsinh(-2.0, 5.0, rescale=True).forward, -4707947.0, -2.39040e36),
        (lambda: jax.grad(b.SinhArcsinh().forward), -2.6e19, 1.0),
        (lambda: b.Tanh().forward_log_det_jacobian, [1e-4, 10.0], [-1e-8, -18.613706]),
        (lambda: jax.grad(b.Tanh().forward), -8.0, 4.501406e-7),
        (lambda: jax.vmap(jax.grad(b.Sigmoid().forward_log_det_jacobian)), [89, -89], [-1, 1]),
        (lambda: b.Softplus().inverse_log_det_jacobian, 17.0, 4.139938e-8),
        (lambda: b.ELU(2.0).forward_log_det_jacobian, -200.0, -199.306853),
        (
            lambda: b.SELU([1.0, 1.6732, 1.3], [2.0, 1.0507, 1.1]).forward,
            -1.0,
            [-1.264241, -1.111288, -0.903932],
        ),
        (lambda: b.Sequential([b.Affine(1.0, 2.0), b.Tanh()]).forward, 0.0, 0.761594),
    ],
)
def test_known_values(method, x, expected):
    np.testing.assert_allclose(method()(np.float32(x)), expected, rtol=2e-5)


def test_elu_table():
    expected = [-0.9933, -0.9817, -0.9502, -0.8647, -0.6321, 0, 1, 2]
    np.testing.assert_allclose(b.ELU(1.0).forward(np.arange(-5, 3)), expected, atol=5e-5)
    value, slope = jax.vmap(jax.value_and_grad(b.ELU(2.0).forward))(np.float32([-2, 0, 2]))
    np.testing.assert_allclose(value, [-1.7293, 0, 2], atol=5e-5)
    np.testing.assert_allclose(slope, [0.2707, 1, 1], atol=5e-5)


def test_a_vector_scale_counts_once_per_element():
    log_det = b.Affine(scale=[2.0, 3.0]).forward_log_det_jacobian(np.ones((4, 4, 2)), event_ndims=3)
    assert log_det == pytest.approx(28.668152)


@pytest.mark.parametrize(
    ("family", "reference", "x", "powers"),
    [
        (b.BoxCox, special.boxcox, [0.01, 1.0, 7.0], [-1.5, 0.0, 1e-9, 0.5, 3.0]),
        (b.YeoJohnson, stats.yeojohnson, [-7.0, -0.1, 0.0, 3.0], [0.0, 0.3, 1.0, 1.7, 2.0]),
    ],
)
def test_power_transforms_go_forward_as_scipy_does(family, reference, x, powers, x64):
    got = family(np.array(powers)[:, None]).forward(x)
    np.testing.assert_allclose(got, [reference(np.array(x), p) for p in powers], rtol=1e-13)


@pytest.mark.parametrize(
    ("make", "domain", "codomain"),
    [
        (lambda: b.SinhArcsinh(0.5, 0.3), (-INF, INF), (-INF, INF)),
        (lambda: b.SinhArcsinh(0.5, 3.0, rescale=True), (-INF, INF), (-INF, INF)),
        (b.Tanh, (-INF, INF), (-1, 1)),
        (lambda: b.SELU(2.0, 1.5), (-INF, INF), (-3, INF)),
        (b.Softplus, (-INF, INF), (0, INF)),
        (lambda: b.Sigmoid(-1.0, 3.0), (-INF, INF), (-1, 3)),
        (lambda: b.Power(-2.0), (0, INF), (INF, 0)),
        (lambda: b.BoxCox([0.0, 0.5, -2.0]), (0, INF), ([-INF, -2, -INF], [INF, INF, 0.5])),
        (lambda: b.YeoJohnson([0.0, 0.3, 2.0]), (-INF, INF), (-INF, INF)),
        (lambda: b.LambertW([0.0, 0.5]), (-INF, INF), (-INF, INF)),
        (b.NormalCDF, (-INF, INF), (0, 1)),
    ],
)
def test_the_ends_map_to_the_ends_and_nan_to_nan(make, domain, codomain):
    bijector = make()
    x, y = (
        np.float32([np.broadcast_to(end, bijector.batch_shape) for end in (*ends, np.nan)])
        for ends in (domain, codomain)
    )
    np.testing.assert_array_equal(bijector.forward(x), y)
    np.testing.assert_array_equal(bijector.inverse(y), x)
    np.testing.assert_array_equal(bijector.codomain.low, np.minimum(*codomain))
    np.testing.assert_array_equal(bijector.codomain.high, np.maximum(*codomain))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b.SinhArcsinh(0.0, -1.0), "SinhArcsinh: tailweight must be positive, got -1.0."),
        (lambda: b.Sigmoid(2.0, 1.0), "Sigmoid: low must be less than high, got 2.0 and 1.0."),
        (lambda: b.YeoJohnson(2.5), r"YeoJohnson: power must be in \[0, 2\], got 2.5."),
        (lambda: b.LambertW(-0.1), "LambertW: tailweight must be zero or positive"),
        (lambda: b.Power(0.0), "Power: exponent must be finite and nonzero"),
        (lambda: b.LeakyReLU(0.0), "LeakyReLU: negative_slope must be positive"),
    ],
)
def test_bad_parameters_are_named_even_under_jit(make, message):
    with pytest.raises(ValueError, match=message):
        jax.jit(make)()


def test_rescale_must_be_a_bool():
    with pytest.raises(TypeError, match="rescale must be True or False"):
        b.SinhArcsinh(rescale="no")
