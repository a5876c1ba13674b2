import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import special, stats

from benchmarks import hard_posteriors as hard
from bijectors import Affine, constraints
from distributions import (
    Layout,
    Normal,
    StandardNormal,
    Structured,
    Transformed,
    load,
    mcmc_sample,
    save,
)

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")
sample = functools.partial(mcmc_sample, KEY, progress=False)


def assert_evidence(found, truth, limit):
    assert abs(found.log_evidence - truth) < min(limit, 4 * found.log_evidence_error + 1e-4)
    assert found.log_evidence_error < limit


def assert_follows(draws, cdf):
    assert stats.kstest(np.asarray(draws, float), cdf).statistic < 0.035  # 0.1% at 3,000 draws.


@pytest.mark.slow
def test_a_funnel_is_sampled_down_its_neck():
    funnel = hard.funnel(10, 3.0)
    found = sample(funnel.start, funnel.log_density)
    x = np.asarray(found.samples)
    assert x.shape == (4000, 10)
    assert_evidence(found, 0.0, 0.02)
    assert_follows(x[:, 0], stats.norm(0, 3).cdf)
    assert_follows(x[:, 5] * np.exp(-x[:, 0] / 2), stats.norm.cdf)


@pytest.mark.slow
def test_tails_that_fall_as_a_power_are_drawn_to_their_ends():
    degrees = np.array([0.5, 1.0, 1.0, 30.0])
    found = sample(hard.broad(4, 300.0), lambda x: jax.scipy.stats.t.logpdf(x, degrees, 7).sum())
    assert_evidence(found, 0.0, 0.02)
    outside = 2 * stats.t(degrees).sf(np.abs(found.samples - 7)) < 0.01
    np.testing.assert_allclose(outside.sum(axis=0), 40, atol=25)
    assert np.median(found.flow.sample(KEY, 4000), axis=0) == pytest.approx(7, abs=0.3)


@pytest.mark.slow
def test_forty_normals_each_get_their_share():
    means = np.random.default_rng(0).uniform(-40, 40, (40, 2))
    target = hard.normals(means)
    found = sample(target.start, target.log_density)
    assert_evidence(found, 0.0, 0.02)
    assert np.abs(hard.share_errors(found.samples, means)).max() < 4


@pytest.mark.slow
def test_the_many_well_has_more_modes_than_a_search_could_list():
    target = hard.many_well(32)
    # With this key, resampling alone leaves no chain in one coordinate's lesser well.
    found = mcmc_sample(jax.random.key(2), target.start, target.log_density, progress=False)
    assert_evidence(found, 164.69568, 0.05)
    assert (found.samples[:, ::2] > 0).mean() == pytest.approx(0.84431, abs=0.01)


@pytest.mark.slow
def test_a_structured_start_gives_named_draws_and_a_flow_that_saves(tmp_path):
    def log_density(x):
        return 2 * jnp.log(x["rate"]) - 50 * x["rate"] + jnp.log(x["p"]) @ np.array([1.0, 6.0])

    layout = Layout({"rate": constraints.positive, "p": (constraints.simplex, (2,))})
    found = sample(Structured(StandardNormal(2), layout), log_density, draws=3001)
    assert found.samples["p"].shape == (3001, 2)
    assert_evidence(found, special.gammaln(3) - 3 * np.log(50) + special.betaln(2, 7), 0.02)
    assert_follows(found.samples["rate"], stats.gamma(3, scale=0.02).cdf)
    assert_follows(found.samples["p"][:, 0], stats.beta(2, 7).cdf)

    save(tmp_path / "flow", found.flow)
    rows = jax.tree.map(lambda x: x[:200], pickle.loads(pickle.dumps(found)).samples)
    ratios = jax.jit(lambda q: jax.vmap(log_density)(rows) - q.log_prob(rows))
    assert np.mean(ratios(load(tmp_path / "flow"))) == pytest.approx(found.log_evidence, abs=0.1)


@pytest.mark.slow
def test_a_poor_flow_of_ones_own_on_a_mesh_gives_the_truth():
    def log_density(x):
        return norm.logpdf(x[0]) + norm.logpdf(x[1], x[0] ** 2 / 2, 0.5)

    flow = Transformed(StandardNormal(2), Affine(np.zeros(2), np.ones(2)))
    mesh = jax.make_mesh((len(jax.devices()),), ("chains",))
    found = sample(hard.broad(2, 5.0), log_density, flow=flow, mesh=mesh)
    x = np.asarray(found.samples)
    assert_evidence(found, 0.0, 0.02)
    assert_follows(x[:, 0], stats.norm.cdf)
    assert_follows(x[:, 1] - x[:, 0] ** 2 / 2, stats.norm(0, 0.5).cdf)


@pytest.mark.slow
def test_an_edge_of_minus_infinity_is_kept_and_one_of_nan_is_named():
    def cut(outside):
        return lambda x: jnp.where(x > 0, norm.logpdf(x), outside)

    found = sample(Normal(0.0, 5.0), cut(-jnp.inf))
    with pytest.warns(UserWarning, match="log-density is NaN"):
        doubted = sample(Normal(0.0, 5.0), cut(jnp.nan))
    assert not doubted.converged
    for each in (found, doubted):
        assert_evidence(each, np.log(0.5), 0.02)
        assert_follows(each.samples, stats.halfnorm.cdf)


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda x: jnp.nan * x.sum(), "log_density is NaN at the start"),
        (lambda x: -(x[0] ** 2), "does not depend on coordinate 1"),
        (lambda x: -x * x, r"return a scalar, got shape \(2,\)"),
    ],
)
def test_a_bad_log_density_is_named(log_density, message):
    with pytest.raises(ValueError, match=message):
        sample(StandardNormal(2), log_density)


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        (np.zeros(2), {}, "start must be a Distribution"),
        (Normal(np.zeros(2)), {}, r"Independent\(start, 1\)"),
        (Normal(), {"draws": 0}, "draws must be a positive integer"),
        (Normal(), {"mesh": 4}, "mesh must be a jax.sharding.Mesh"),
        (Normal(), {"flow": Normal()}, "Transformed from StandardNormal"),
    ],
)
def test_bad_arguments_are_named(start, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sample(start, norm.logpdf, **options)
