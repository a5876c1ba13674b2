"""The smooth, circular and image layers, with every parameter moved a long way."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BPoly

import bijectors as b
from tests.bijectors.neural.helpers import assert_finite, key, noise

UNIT = b.Sequential([b.Inverse(b.Sigmoid()), b.Affine(), b.Sigmoid()])
ANGLES = b.Sequential([b.CircularSpline.identity(4), b.CircularShift()])
SMALL = {"hidden": (4,)}
LAYERS = {
    "block": (lambda: b.BlockAutoregressive(key(), 3, hidden=(4, 3)), (3,)),
    "planar": (lambda: b.Planar(key(), 3).replace(direction=[3.0] * 3, normal=[-0.8] * 3), (3,)),
    "bernstein": (lambda: b.Coupling(key(), 2, transformer=b.Bernstein.identity(8), **SMALL), (2,)),
    "angles": (lambda: b.MaskedAutoregressive(key(), 3, transformer=ANGLES, **SMALL), (3,)),
    "interval": (lambda: b.MaskedAutoregressive(key(), 2, transformer=UNIT, **SMALL), (2,)),
    "image": (lambda: b.Coupling(key(), (2, 2, 2), mask="~channels", **SMALL), (2, 2, 2)),
    "matrix": (lambda: b.Coupling(key(), (2, 3), mask="checkerboard", **SMALL), (2, 3)),
    "ode": (lambda: b.ODE(key(), 2, hidden=(4, 4), steps=64), (2,)),
}


def shaken(model, amount):
    raw, build = b.unconstrain(model)
    steps = (amount * noise(*value.shape, seed=i) for i, value in enumerate(raw.values()))
    return build(
        {path: value + step for (path, value), step in zip(raw.items(), steps, strict=True)}
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_jacobian_round_trip_and_gradients_at_extremes(name):
    make, event = LAYERS[name]
    layer = jax.jit(shaken, static_argnums=1)(make(), 0.6)

    @jax.jit
    def at(layer, free):
        def total(layer, x):
            results = *layer.forward_and_log_det(x), *layer.inverse_and_log_det(x)
            return sum(jnp.tanh(result).sum() for result in results)

        x = b.biject_to(layer.domain).forward(free)
        y, log_det = layer.forward_and_log_det(x)
        dense = jnp.linalg.slogdet(jax.jacfwd(layer.forward)(x).reshape(x.size, -1))[1]
        return x, y, layer.inverse(y), log_det, dense, jax.grad(total, (0, 1))(layer, x)

    results = [at(layer, point)[:5] for point in noise(6, *event)]
    x, y, back, log_det, dense = map(np.array, zip(*results, strict=True))
    assert np.abs(y - x).max() > 0.2
    assert np.abs(log_det).max() > 0.2
    assert_allclose(back, x, atol=2e-4)
    assert_allclose(log_det, dense, atol=2e-4)
    bounded = name in ("angles", "interval")
    for size in (0.0, 10.0, -10.0) if bounded else (0.0, 1e4, -1e30):
        assert_finite(at(layer, np.full(event, size, np.float32))[-1])


def test_bernstein_is_scipys_polynomial_with_straight_tails():
    rises = np.array([1.0, 6.0, 0.2, 3.0, 0.1])
    curve = BPoly(np.append(0, rises.cumsum())[:, None] * 4 / rises.sum() - 2, [-2, 2])
    x = np.linspace(-4, 4, 33)
    inner, layer = x.clip(-2, 2), b.Bernstein(rises, bound=2.0)
    y, log_det = layer.forward_and_log_det(x)
    assert_allclose(y, curve(inner) + curve(inner, 1) * (x - inner), atol=2e-6)
    assert_allclose(log_det, np.log(curve(inner, 1)), atol=2e-6)
    assert_allclose(layer.inverse(y), x, atol=2e-5)


def test_a_circular_spline_has_no_jump_or_kink_at_the_seam():
    spline = b.CircularSpline([1.0, 3.0, 0.5], [2.0, 0.4, 1.0], [0.3, 2.0, 1.0])
    ends = np.float32([-np.pi + 1e-6, np.pi - 1e-6])
    for log_det in (spline.forward_log_det_jacobian, spline.inverse_log_det_jacobian):
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(log_det)))(ends)
        assert abs(values[0]) > 0.1
        assert_allclose(values[0], values[1], atol=1e-4)
        assert_allclose(slopes[0], slopes[1], atol=1e-4)


def test_named_masks():
    def mask(shape, name=None):
        return np.asarray(b.Coupling(key(), shape, mask=name, hidden=(1,)).mask).astype(int)

    assert mask((2, 2, 2))[..., 0].tolist() == mask((2, 2, 2))[..., 1].tolist() == [[0, 1], [1, 0]]
    assert mask((1, 1, 4), "channels").ravel().tolist() == [1, 1, 0, 0]
    assert mask((1, 1, 4), "~channels").ravel().tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match='"checkerboard" or "channels"'):
        mask((2, 2, 2), "stripes")
    with pytest.raises(ValueError, match="positive integer"):
        mask((2, 0, 2))


def test_an_image_coupling_sees_only_nearby_pixels():
    layer = b.Coupling(key(), (5, 5, 1), hidden=(3,))
    jacobian = jax.jit(lambda x: jax.jacrev(shaken(layer, 0.5).forward)(x))(noise(5, 5, 1))
    seen = np.argwhere(jacobian[2, 2, 0, :, :, 0]).tolist()
    assert seen == [[1, 2], [2, 1], [2, 2], [2, 3], [3, 2]]


def test_a_transformer_must_keep_its_interval():
    with pytest.raises(ValueError, match="or an interval onto itself"):
        b.Coupling(key(), 2, transformer=b.Exp())
    moving = b.Sequential([b.Inverse(b.Sigmoid()), b.Sigmoid(), b.Affine()])
    with pytest.raises(ValueError, match="move a bound"):
        b.Coupling(key(), 2, transformer=moving)


@pytest.mark.slow
def test_ode_meets_diffrax_at_fourth_order(x64):
    diffrax = pytest.importorskip("diffrax")
    layer, x = jax.jit(shaken, static_argnums=1)(b.ODE(key(), 2, hidden=(6, 6)), 0.4), noise(2)

    def field(t, state, _):
        jacobian = jax.jacrev(lambda z: layer.velocity(t, z))(state[:2])
        return jnp.append(layer.velocity(t, state[:2]), jnp.trace(jacobian))

    control = diffrax.PIDController(rtol=1e-11, atol=1e-11)
    term, start = diffrax.ODETerm(field), np.append(x, 0.0)
    exact = diffrax.diffeqsolve(
        term, diffrax.Tsit5(), 0, 1, 0.01, start, stepsize_controller=control
    )
    coarse, fine = (
        np.abs(np.append(*layer.replace(steps=n).forward_and_log_det(x)) - exact.ys[0]).max()
        for n in (32, 64)
    )
    assert coarse < 1e-4
    assert 10 < coarse / fine < 24
