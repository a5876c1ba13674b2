import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import special, stats

from bijectors import Affine
from distributions import (
    Beta,
    Dirichlet,
    Gamma,
    Normal,
    StandardNormal,
    Transformed,
    importance_sample,
)
from distributions.variational.pareto import weigh

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")


def joint(x):
    """A standard normal prior, and one observation of 2 with unit noise."""
    return norm.logpdf(x) + norm.logpdf(2.0, x)


EVIDENCE = stats.norm(0, 2**0.5).logpdf(2.0)


def test_the_evidence_and_its_error_match_the_closed_form():
    results = [importance_sample(key, Normal(), joint, 2000) for key in jax.random.split(KEY, 40)]
    scores = np.array([(r.log_evidence - EVIDENCE) / r.log_evidence_error for r in results])
    assert abs(scores.mean()) < 0.5
    assert 0.7 < scores.std() < 1.3
    # E[w]² / E[w²] for w = N(2; x, 1) under the prior.
    share = np.exp(2 * EVIDENCE) / (stats.norm(0, 1.5**0.5).pdf(2.0) / (2 * np.pi**0.5))
    assert np.mean([r.ess for r in results]) == pytest.approx(2000 * share, rel=0.02)


@pytest.mark.parametrize("hidden", [0.0, 0.03])
def test_the_evidence_includes_mass_beyond_a_flows_draws(hidden):
    def log_density(x):
        far = jnp.log(hidden) + norm.logpdf(x[1], -12.0)
        return norm.logpdf(x[0]) + jnp.logaddexp(norm.logpdf(x[1], 0.0, 2.0), far)

    flow = Transformed(StandardNormal(2), Affine(np.zeros(2), [1.0, 2.0]))
    result = importance_sample(KEY, flow, log_density)
    assert result.log_evidence == pytest.approx(np.log1p(hidden), abs=hidden / 3 + 1e-5)
    assert hidden / 4 <= result.log_evidence_error < hidden + 1e-5


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Gamma(0.02), Gamma(0.02)),
        (Beta(0.1, 0.1), Beta(0.1, 0.1)),
        pytest.param(Gamma(0.02), Gamma(0.03, 1.5), marks=pytest.mark.slow),
        pytest.param(Beta(0.1, 0.05), Beta(0.15, 0.08), marks=pytest.mark.slow),
        pytest.param(Dirichlet([0.02] * 3), Dirichlet([0.03] * 3), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_draws_that_round_onto_an_edge_keep_their_weight(model, target):
    result = importance_sample(KEY, model, target.log_prob)
    assert result.log_evidence == pytest.approx(0, abs=3 * result.log_evidence_error + 1e-5)
    assert result.log_evidence_error < (1e-5 if repr(model) == repr(target) else 0.02)
    assert result.converged


def test_resampled_draws_follow_the_target():
    draws = importance_sample(KEY, Normal(), joint, 20_000).resample(KEY, 2000)
    assert draws.shape == (2000,)
    assert stats.kstest(draws, stats.norm(1, 0.5**0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("spread", [0.3, 1.0, 3.0])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_smoothing_matches_arviz(spread):
    arviz = pytest.importorskip("arviz")
    log_ratios = spread * np.random.default_rng(0).normal(size=4000)
    if hasattr(arviz, "psislw"):
        expected, k = arviz.psislw(log_ratios.copy())
    else:  # ArviZ 1 smooths the negative of what it is given.
        from arviz_stats.base import array_stats

        expected, k = array_stats.psislw(-log_ratios)
    weights = weigh(log_ratios)
    assert weights.pareto_k == pytest.approx(float(k), abs=1e-6)
    np.testing.assert_allclose(
        weights.log_weights, expected - special.logsumexp(expected), atol=1e-5
    )


def test_a_proposal_that_is_too_narrow_warns():
    with pytest.warns(UserWarning, match="Pareto k is .* unreliable"):
        result = importance_sample(KEY, Normal(0.0, 0.1), joint)
    assert not result.converged
    assert "unreliable" in result.warnings[0]


def test_draws_outside_the_support_get_no_weight():
    result = importance_sample(KEY, Normal(), lambda x: jnp.where(x > 0, norm.logpdf(x), -jnp.inf))
    assert result.log_evidence == pytest.approx(np.log(0.5), abs=3 * result.log_evidence_error)
    assert result.resample(KEY, 1000).min() > 0


def test_bad_input_is_named():
    with pytest.warns(UserWarning, match="NaN at"):
        importance_sample(KEY, Normal(), lambda x: jnp.log(x) - x * x)
    with pytest.raises(ValueError, match="at every draw"):
        importance_sample(KEY, Normal(), lambda x: jnp.nan * x)
    with pytest.raises(ValueError, match="at least 25"):
        importance_sample(KEY, Normal(), joint, 10)


def test_the_evidence_is_free_of_the_rounding_of_large_terms():
    counts = np.random.default_rng(0).poisson(2e5, 20)
    mean, sd = counts.mean(), (counts.mean() / 20) ** 0.5
    found = importance_sample(
        KEY, Normal(mean, 1.2 * sd), lambda rate: jax.scipy.stats.poisson.logpmf(counts, rate).sum()
    )
    posterior = stats.gamma(1 + counts.sum(), scale=1 / 20)
    truth = stats.poisson(mean).logpmf(counts).sum() - posterior.logpdf(mean)
    assert found.log_evidence == pytest.approx(truth, abs=0.02)
