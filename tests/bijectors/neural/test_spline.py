import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bijectors import RationalQuadraticSpline as Spline
from tests.bijectors.neural.helpers import assert_finite, assert_trees_close, noise

PARAMETERS = [1.0, 3.0, 2.0], [2.5, 0.5, 1.0], [0.3, 4.0]
BOUND = 3.0


def paper(x, *parameters):
    """Equation 4 of Durkan et al., in mpmath."""
    widths, heights, slopes = parameters[:3], parameters[3:6], (1, *parameters[6:], 1)
    xs, ys = (
        [BOUND * (2 * mpmath.fsum(p[:k]) / mpmath.fsum(p) - 1) for k in range(4)]
        for p in (widths, heights)
    )
    k = sum(x >= knot for knot in xs[1:-1])
    xi, s = (x - xs[k]) / (xs[k + 1] - xs[k]), (ys[k + 1] - ys[k]) / (xs[k + 1] - xs[k])
    top = (ys[k + 1] - ys[k]) * (s * xi**2 + slopes[k] * xi * (1 - xi))
    return ys[k] + top / (s + (slopes[k + 1] + slopes[k] - 2 * s) * xi * (1 - xi))


def flat_forward(v):
    return Spline(v[1:4], v[4:7], v[7:], bound=BOUND).forward_and_log_det(v[0])


def test_values_and_two_orders_of_derivatives_match_the_paper(x64):
    @jax.jit
    def measure(v):
        def value(v):
            return flat_forward(v)[0]

        return flat_forward(v), jax.jacrev(flat_forward)(v), jax.hessian(value)(v)

    unit = np.eye(9, dtype=int)
    for x in (-2.7, 0.4, 2.2):
        v = [x, *sum(PARAMETERS, [])]  # noqa: RUF017
        (y, log_det), (gradient, log_det_gradient), hessian = measure(np.array(v))
        with mpmath.workdps(30):
            first = np.array([float(mpmath.diff(paper, v, tuple(n))) for n in unit.tolist()])
            second = np.array(
                [[float(mpmath.diff(paper, v, (m + n).tolist())) for m in unit] for n in unit]
            )
            assert_allclose([y, log_det], [float(paper(*v)), np.log(first[0])], rtol=1e-12)
        assert_allclose(gradient, first, atol=1e-12)
        assert_allclose(log_det_gradient, second[0] / first[0], atol=1e-11)
        assert_allclose(hessian, second, atol=1e-10)


def test_the_inverse_undoes_the_derivatives_too(x64):
    def there_and_back(spline, x):
        y, log_det = spline.forward_and_log_det(x)
        back, inverse_log_det = spline.inverse_and_log_det(y)
        return back - x, log_det + inverse_log_det

    x = np.array([-4.0, -3.0, -2.5, -1.9, 0.0, 1.5, 2.9, 3.5])
    errors = jax.jit(lambda *a: (there_and_back(*a), jax.jacfwd(there_and_back, (0, 1))(*a)))(
        Spline(*PARAMETERS, bound=BOUND), x
    )
    assert_trees_close(errors, jax.tree.map(np.zeros_like, errors), atol=1e-10)


@jax.jit
def everything(spline, x):
    """Both directions, and the gradients of each one's value and log-det together."""

    def run(method):
        def total(spline, x):
            return sum(part.sum() for part in method(spline, x))

        return *method(spline, x), jax.grad(total, (0, 1))(spline, x)

    return run(Spline.forward_and_log_det), run(Spline.inverse_and_log_det)


def padded(*points):
    return np.resize(np.float32(points), 64)


def test_the_tails_are_the_identity_and_ignore_the_parameters():
    spline = Spline([1.0, 1.0], [1.5, 0.5], [2.0], bound=1.0)
    x = np.float32([-3.0, 1e6, -3e38])
    for value, log_det, (d_spline, d_x) in everything(spline, x):
        assert value.tolist() == x.tolist()
        assert log_det.tolist() == [0, 0, 0]
        assert d_x.tolist() == [1, 1, 1]
        assert not any(leaf.any() for leaf in jax.tree.leaves(d_spline))


def test_the_inverse_survives_where_the_textbook_discriminant_is_negative():
    spline = Spline([4.0, 1.0, 3.0], [4.0, 3.0, 1.0], [10.0, 0.001], bound=4.0)
    three = np.float32(3)
    results = everything(spline, padded(np.nextafter(three, 0), three, np.nextafter(three, 4)))
    assert_allclose(results[1][0], 1.0, atol=0.01)
    assert_finite(results)


def test_knots_and_bounds_have_the_slopes_given():
    spline = Spline([4.0, 1.0, 3.0], [4.0, 3.0, 1.0], [10.0, 0.5], bound=4.0)
    x, y, slopes = padded(-4, 0, 1, 4), padded(-4, 0, 3, 4), padded(1, 10, 0.5, 1)
    forward, inverse = results = everything(spline, x)[0], everything(spline, y)[1]
    assert_trees_close(forward[:2], (y, np.log(slopes)), atol=1e-5)
    assert_trees_close(inverse[:2], (x, -np.log(slopes)), atol=1e-5)
    assert_allclose(jax.jit(jax.vmap(jax.grad(spline.forward)))(x), slopes, rtol=1e-5)
    assert_finite(results)


@pytest.mark.parametrize("spread", [3.0, 10.0, 40.0])
def test_extreme_parameters_stay_finite_and_in_order(spread):
    for seed in range(100):
        raw = np.exp(np.clip(spread * noise(8, seed=seed), -80, 80))
        knots = [8 * np.cumsum(p) / p.sum() - 4 for p in (raw[:3], raw[3:6])]
        x = np.sort(padded(*np.linspace(-4, 4, 55), *np.concatenate(knots), -1e6, 1e6, 0))
        results = everything(Spline(raw[:3], raw[3:6], raw[6:], bound=4.0), x)
        assert_finite(results)
        assert all(np.diff(value).min() > -2e-6 for value, _, _ in results)


def test_one_bin_is_the_identity():
    y, log_det = Spline.identity(1).forward_and_log_det([0.3, -7.0])
    assert_trees_close((y, log_det), (jnp.array([0.3, -7.0]), 0.0), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Spline([1.0, 1.0], [1.0, 1.0], [1.0, 1.0]), "K - 1 inner slopes, got 2, 2 and 2"),
        (lambda: Spline([1.0, -1.0], [1.0, 1.0], [1.0]), "widths must be positive"),
        (lambda: Spline.identity(bound=0.0), "bound must be a positive number"),
        (lambda: Spline.identity(0), "bins must be a positive integer"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
