"""The sampler's layer, kernel, diagnostics and evidence, each against a closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import signal, stats

from bijectors import Affine, Sequential, unconstrain
from bijectors.testing import check_bijector
from distributions.fitting.frame import Frame
from distributions.sampling.chains import CHAINS, Chains
from distributions.sampling.diagnostics import diagnose
from distributions.sampling.evidence import bridge
from distributions.sampling.marginals import Marginals
from distributions.sampling.modes import ModeSearch, inwards
from distributions.sampling.power_tails import power_tails
from distributions.sampling.precision import rounding_errors
from distributions.sampling.proposal import Charts, Proposal
from distributions.sampling.target import Pullback, Target
from distributions.sampling.whitening import normal_flow
from distributions.training.devices import Devices


def autoregression(rng, correlation, shape):
    """Stationary standard normal series along the last axis."""
    noise = rng.normal(size=shape)
    noise[..., 1:] *= (1 - correlation**2) ** 0.5
    return signal.lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.8])
def test_the_effective_size_of_an_autoregression(correlation):
    draws = autoregression(np.random.default_rng(0), correlation, (128, 400))
    ess, r_hat = diagnose(draws[..., None], 8)
    assert ess[0] == pytest.approx(draws.size * (1 - correlation) / (1 + correlation), rel=0.12)
    assert r_hat[0] < 1.005


@pytest.mark.parametrize(("shift", "factor"), [(1.0, 1.0), (0.0, 3.0)])
def test_r_hat_sees_one_group_with_another_location_or_scale(shift, factor):
    draws = np.random.default_rng(0).normal(size=(128, 32, 1))
    draws[:16] = shift + factor * draws[:16]
    assert diagnose(draws, 8)[1][0] > 1.03


def test_the_bridge_has_the_error_that_it_states_for_correlated_chains():
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        sides = autoregression(rng, 0.8, (128, 32)).T, rng.normal(1.0, 1.5, (32, 128))
        ratios = (7 - x**2 / 2 + np.log(1.5) + ((x - 1) / 1.5) ** 2 / 2 for x in sides)
        estimate, error = bridge(*ratios)
        scores.append((estimate - 7) / error)
    assert abs(np.mean(scores)) < 0.25
    assert 0.85 < np.std(scores) < 1.15


def test_the_first_flow_is_exact_for_a_normal_from_draws_that_have_not_spread():
    rng = np.random.default_rng(0)
    scale = np.tril(rng.normal(size=(15, 15)), -1) / 3 + np.eye(15)
    scale *= np.geomspace(1e-2, 1e2, 15)[:, None]
    x = 0.1 * rng.normal(size=(4000, 15)) @ scale.T
    flow = normal_flow(rng, x, -x @ np.linalg.inv(scale @ scale.T), np.float32).bijector
    jacobian = jax.jit(jax.jacfwd(flow.forward))(np.zeros(15, np.float32))
    whitened = np.linalg.solve(scale, np.asarray(jacobian, float))
    np.testing.assert_allclose(whitened @ whitened.T, np.eye(15), atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 14], ids=["only hubs", "hubs and others"])
def test_the_hub_layer_is_a_bijector(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, size))
    layer = normal_flow(rng, x, rng.normal(size=x.shape) - x, np.float32).bijector.bijectors[0]
    raw, build = unconstrain(layer)
    raw = {path: v + np.float32(0.05 * rng.normal(size=v.shape)) for path, v in raw.items()}
    check_bijector(build(raw), np.float32(x[:2]))


def test_every_move_keeps_the_target_under_a_wrong_flow_and_wrong_charts():
    def log_density(x):
        parts = jax.scipy.stats.norm.logpdf(x[0], np.array([-4.0, 4.0]), np.array([0.5, 1.0]))
        return jax.nn.logsumexp(parts + np.log([0.25, 0.75]))

    def cdf(x):
        return 0.25 * stats.norm.cdf(x, -4, 0.5) + 0.75 * stats.norm.cdf(x, 4)

    rng, one = np.random.default_rng(0), np.ones(1, np.float32)
    target = Pullback(Target(log_density, jax.ShapeDtypeStruct((1,), np.float32)), Sequential([]))
    chains, weights = Chains(rng, target, Frame(0 * one, one), Devices()), np.array([0.7, 0.3])
    charts = Charts.of([Frame(-3 * one, 2 * one), Frame(2 * one, 1.5 * one)], weights)
    noise = Marginals.of(rng.gamma(4.0, 0.5, (500, 1)) - 2, np.arange(1))
    chains.place(
        Proposal(noise, Affine(0.3 * one, 1.3 * one), charts, weights), np.ones((CHAINS, 1))
    )
    kept = []
    for _ in range(1000):
        chains.glide(1.5, 4)
        chains.jump(partly=True)
        chains.jump()
        kept.append(chains.state.point[:, 0])
    assert stats.kstest(np.ravel(kept[100::10]), cdf).pvalue > 0.01


def test_stalled_climbs_in_a_heavy_tail_do_not_hide_a_lower_and_heavier_mode():
    def log_density(x):
        wide, narrow = norm.logpdf(x, -10, 2).sum(), jax.scipy.stats.t.logpdf(x, 3, 15, 0.1).sum()
        return jnp.logaddexp(np.log(0.7) + wide, np.log(0.3) + narrow)

    rng, event = np.random.default_rng(0), jax.ShapeDtypeStruct((10,), np.float32)
    search = ModeSearch(rng, Pullback(Target(log_density, event), Sequential([])))
    starts = rng.normal(0, 30, (1024, 10))
    with np.errstate(all="ignore"):
        frame = Frame(np.full(10, 15.0), np.full(10, 0.1))
        search.climb_from(frame, np.vstack([starts[-52:], inwards(starts, 12)]))
    np.testing.assert_allclose(search.modes[0].frame.loc, -10, atol=0.1)
    assert search.modes[0].log_mass == pytest.approx(np.log(0.7), abs=0.05)


def test_a_mode_close_beside_a_known_one_is_found_from_the_draws():
    means, rng = np.array([[0.0, 0.0], [30.0, 0.0], [3.8, 0.0]]), np.random.default_rng(0)

    def log_density(x):
        return jax.nn.logsumexp(norm.logpdf(x, means).sum(-1))

    event = jax.ShapeDtypeStruct((2,), jnp.float32)
    search = ModeSearch(rng, Pullback(Target(log_density, event), Sequential([])))
    search.climb_from(Frame(np.zeros(2), np.ones(2)), means[:2] - 0.5)
    assert len(search.modes) == 2
    points = np.repeat(means[:2], 63, axis=0) + rng.normal(size=(126, 2))
    points = np.vstack([points, [[3.5, 0.5], [3.9, -0.5]]])
    assert np.any([mode.holds(points[-2:]) for mode in search.modes], axis=0).all()
    search.climb_from_unexplained(points, search.target(points)[0])
    found = sorted(mode.frame.loc[0] for mode in search.modes)
    np.testing.assert_allclose(found, [0, 3.8, 30], atol=0.1)


def test_the_long_tails_of_a_funnel_are_not_taken_for_powers():
    rng = np.random.default_rng(0)
    variances, cauchy = np.exp(rng.normal(0, 3, 3000)), rng.standard_cauchy(3000)
    funnel = rng.normal(0, np.sqrt(variances))
    scores = np.column_stack([-funnel / variances, -2 * cauchy / (1 + cauchy**2)])
    warp = power_tails(np.column_stack([funnel, cauchy]), scores, np.dtype("f"))
    np.testing.assert_allclose(warp.forward(np.full(2, 3.0)), [3, np.sinh(3)], rtol=0.1)


def test_rounding_is_found_where_the_density_closes_over_numpy_arrays():
    exposures, counts = np.array([0.5, 2.0]), np.array([100_110, 399_870])

    def log_density(rate):
        return jax.scipy.stats.poisson.logpmf(counts, rate * exposures).sum()

    rates, compiled = np.float32([199_700, 200_400]), jax.jit(jax.vmap(log_density))
    values = np.asarray(compiled(rates), float)
    truth = stats.poisson.logpmf(counts, rates[:, None] * exposures).sum(1)
    assert np.abs(truth - values).max() > 0.01
    np.testing.assert_allclose(
        values + rounding_errors(log_density, rates, values), truth, atol=1e-6
    )
