import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from bijectors import (
    Affine,
    LorentzExpMap,
    LorentzToPoincare,
    Sequential,
    biject_to,
    constraints,
    unconstrain,
)
from distributions import (
    Independent,
    Normal,
    StandardNormal,
    Transformed,
    WrappedNormal,
    fit,
)
from tests.bijectors.hyperbolic import reference

ORIGIN = np.array([1.5, 1.0, -0.5])


def lift(space):
    space = np.asarray(space, float)
    return np.concatenate([np.sqrt(1 + (space**2).sum(-1, keepdims=True)), space], axis=-1)


def mass_on_disc(dist):
    """Gauss-Legendre in the radius and the trapezoid rule in the angle."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    radius, angle = (nodes[:, None] + 1) / 2, np.linspace(0, 2 * np.pi, 600, endpoint=False)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    density = np.asarray(Transformed(dist, LorentzToPoincare()).prob(points))
    return np.pi * weights @ (radius * density).mean(-1)


def test_a_wrapped_normal_integrates_to_one_on_the_disc():
    assert mass_on_disc(WrappedNormal(ORIGIN, [0.4, 0.8])) == pytest.approx(1, abs=1e-5)


def test_a_flow_integrates_to_one_on_the_disc():
    bijector = Sequential([Affine([0.3, -0.6], [0.7, -0.4]), LorentzExpMap(ORIGIN)])
    assert mass_on_disc(Transformed(StandardNormal(2), bijector)) == pytest.approx(1, abs=1e-5)


@reference.precisely
@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 8.0), (np.float64, 25.0)])
def test_exp_map_bijector_matches_mpmath_far_from_the_apex(dtype, far):
    rng = np.random.default_rng(0)
    radius, length = (a.reshape(-1, 1) for a in np.meshgrid([0, 1, far], [0, 1e-9, 0.1, 2, 5]))
    direction = stats.uniform_direction(3).rvs((2, len(radius)), rng)
    origins = lift(np.sinh(radius) * direction[0]).astype(dtype)
    tangents = (length * direction[1]).astype(dtype)
    with jax.enable_x64(dtype is np.float64):
        ys, log_dets = map(np.asarray, LorentzExpMap(origins).forward_and_log_det(tangents))
        backs = np.asarray(LorentzExpMap(origins).inverse(ys))
    eps = float(np.finfo(dtype).eps)
    for origin, u, y, log_det, back in zip(origins, tangents, ys, log_dets, backs, strict=True):
        x = reference.point(reference.exact(origin[1:]))
        true = reference.exp_map(x, reference.tangent(x, reference.exact(u)))
        np.testing.assert_allclose(y, true.astype(float), rtol=0, atol=64 * eps * float(true[0]))
        stretch = mp.sinc(1j * mp.norm(reference.exact(u))).real
        assert log_det == pytest.approx(float(2 * mp.log(stretch)), rel=8 * eps, abs=1e-37)
        v = reference.log_map(x, reference.point(reference.exact(y[1:])))
        true = reference.coordinates(x, v).astype(float)
        # Rounding a coordinate of the origin moves it by about eps * origin[0].
        np.testing.assert_allclose(back, true, rtol=0, atol=32 * eps * origin[0])


@pytest.mark.parametrize("u", [[0.0, 0.0, 0.0], [0.3, -1.2, 0.5], [3.0, 1.0, -2.0]])
@pytest.mark.slow
def test_log_dets_are_those_of_the_riemannian_volume(x64, u):
    wrap, u = LorentzExpMap(lift([0.4, -1.0, 0.2])), np.array(u)
    jacobian = jax.jacfwd(wrap.forward)(u)
    metric = jacobian.T @ np.diag([-1.0, 1, 1, 1]) @ jacobian
    true = np.linalg.slogdet(metric)[1] / 2
    assert wrap.forward_log_det_jacobian(u) == pytest.approx(true, abs=1e-10)
    for onto_ball in (Sequential([wrap, LorentzToPoincare()]), biject_to(constraints.ball)):
        y, log_det = onto_ball.forward_and_log_det(u)
        true = np.linalg.slogdet(jax.jacfwd(onto_ball.forward)(u))[1]
        assert log_det == pytest.approx(true, abs=1e-10)
        back, back_log_det = onto_ball.inverse_and_log_det(y)
        np.testing.assert_allclose([*back, back_log_det], [*u, -true], atol=1e-10)


@reference.precisely
def test_wrapped_normal_and_its_gradient_match_mpmath_also_at_its_centre(x64):
    def truth(z):
        x, y = reference.point(z[:2]), reference.point(z[2:4])
        u = reference.coordinates(x, reference.log_map(x, y))
        density = mp.npdf(u[0], 0, z[4]) * mp.npdf(u[1], 0, z[5])
        return np.array([mp.log(density / mp.sinc(1j * reference.distance(x, y)).real)])

    def score(z):
        loc, y = (jnp.append(jnp.sqrt(1 + s @ s), s) for s in (z[:2], z[2:4]))
        return WrappedNormal(loc, z[4:]).log_prob(y)

    ours = jax.jit(jax.value_and_grad(score))
    for points in ([0, 0, 0, 0], [1, -0.5, 1, -0.5], [1, -0.5, -3, 2]):
        z = np.array([*points, 0.5, 2.0])
        expected = reference.derivatives(truth, reference.exact(z))[:2]
        for got, true in zip(ours(z), expected, strict=True):
            np.testing.assert_allclose(got, true[0], rtol=1e-12, atol=1e-12)


def test_samples_are_normal_in_the_tangent_frame_and_score_as_drawn():
    dist = WrappedNormal(ORIGIN, [[0.3, 1.5], [4.0, 4.0]])
    y, log_prob = dist.sample_and_log_prob(jax.random.key(0), 2000)
    assert y.shape == (2000, 2, 3)
    np.testing.assert_allclose(dist.log_prob(y), log_prob, atol=1e-4)
    z = np.asarray(LorentzExpMap(ORIGIN).inverse(y) / dist.scale).reshape(2000, 4)
    assert stats.kstest(z, "norm").pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(z.T) - np.eye(4)).max() < 0.08


def test_points_off_the_manifold_score_minus_infinity_with_zero_gradients():
    y = lift([0.3, 0.4])
    off = np.array([-y, 1.001 * y, [1, 1, 0], [0, 0, 0], [np.inf, np.inf, 0], [1, 3e38, 0]])
    dist = WrappedNormal(ORIGIN, 1.0)
    assert np.all(dist.log_prob(off) == -np.inf)
    gradients = jax.jit(jax.grad(lambda d, y: d.log_prob(y).sum(), (0, 1)))(dist, off)
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradients))


def test_rounding_does_not_take_a_point_off_the_manifold(x64):
    space = np.geomspace(1e-6, 1e30, 50)[:, None] * np.array([0.6, 0.8])
    single = lift(space).astype(np.float32)
    dist = WrappedNormal(ORIGIN, 10.0)
    for points in (single, single.astype(float), single * np.float32([1 + 5e-7, 1, 1])):
        assert np.isfinite(dist.log_prob(points)).all()
    assert not constraints.hyperboloid.contains(lift([0.3, 0.4]) + np.array([1e-5, 0, 0]))


def test_any_raw_value_builds_an_origin_on_the_hyperboloid():
    raw, build = unconstrain(LorentzExpMap(ORIGIN))
    np.testing.assert_allclose(build(raw).origin, ORIGIN, rtol=1e-6)
    origin = build({"origin": jnp.array([7.0, -3.0])}).origin
    np.testing.assert_allclose(origin, lift(origin[1:]), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LorentzExpMap([0.0, 0.0]), "origin must be on the hyperboloid"),
        (lambda: LorentzExpMap([1.0]), "2 or more coordinates"),
        (lambda: WrappedNormal([-1.0, 0.0], 1.0), "loc must be on the hyperboloid"),
        (lambda: WrappedNormal(ORIGIN, [1.0, 1.0, 1.0]), "scale must be a scalar or end in"),
        (lambda: LorentzExpMap(ORIGIN).forward(ORIGIN), r"event shape \(2,\)"),
        (lambda: LorentzExpMap(ORIGIN).inverse([1.0, 0.0]), r"event shape \(3,\)"),
        (lambda: LorentzToPoincare().forward([1.0]), "2 or more coordinates"),
        (lambda: Transformed(StandardNormal(3), LorentzToPoincare()), "would not integrate"),
    ],
)
def test_bad_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_fitting_finds_a_distant_centre_and_stays_on_the_manifold():
    true = WrappedNormal(lift([30.0, -40.0]), [0.3, 0.9])
    data = true.sample(jax.random.key(0), 2000)
    model = fit(jax.random.key(1), WrappedNormal([1, 0, 0], [1, 1]), data, progress=False).model
    assert constraints.hyperboloid.contains(model.loc)
    np.testing.assert_allclose(LorentzExpMap(true.loc).inverse(model.loc), 0, atol=0.07)
    np.testing.assert_allclose(model.scale, true.scale, rtol=0.05)


def test_half_precision_rounding_does_not_take_a_point_off_the_manifold():
    points = jnp.asarray([lift([0.3, 1.7]), [1.5, 0.3, 0.4]], jnp.bfloat16)
    dist = WrappedNormal(ORIGIN, 1.0)
    expected = [dist.log_prob(lift([0.3, 1.7])), -np.inf]
    np.testing.assert_allclose(dist.log_prob(points), expected, rtol=0.01)


def test_a_model_on_the_hyperboloid_with_no_origin_is_fitted():
    onto = biject_to(constraints.hyperboloid)
    tangents = np.random.default_rng(0).normal([0.5, -0.2], 0.3, (400, 2))
    model = Transformed(Independent(Normal(np.zeros(2), np.ones(2))), onto)
    found = fit(jax.random.key(0), model, onto.forward(tangents)).model.base.base
    np.testing.assert_allclose(found.loc, tangents.mean(0), atol=1e-3)
