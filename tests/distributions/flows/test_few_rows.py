"""A default flow on few rows, where a handful of held-out ones cannot show overfitting."""

import jax
import numpy as np
import pytest
from scipy import stats

from distributions import autoregressive_flow, fit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::distributions.ConvergenceWarning"),
]


def loss_against_truth(rows, seed, mean, scale):
    """Only the first of twelve conditions matters."""
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    condition, noise = rng.normal(size=(rows + 2000, 12)), rng.normal(size=rows + 2000)
    y = (mean(condition[:, 0]) + scale * noise)[:, None]
    flow = autoregressive_flow(key, 1, condition_features=12)
    model = fit(key, flow, y[:rows], condition=condition[:rows], progress=False).model
    truth = stats.norm.logpdf(noise[rows:]) - np.log(scale)
    return np.mean(truth - model.log_prob(y[rows:], condition=condition[rows:]))


@pytest.mark.xdist_group("few rows")
def test_no_overfitted_flow_wins_by_luck():
    losses = [loss_against_truth(n, seed, lambda c: c, 1.0) for n in (15, 30) for seed in range(4)]
    assert max(losses) < 1.5  # Ignoring the condition loses 0.35.


@pytest.mark.xdist_group("few rows")
def test_a_curve_is_found_among_idle_conditions():
    assert loss_against_truth(300, 0, lambda c: np.sin(2 * c), 0.3) < 0.6  # A line loses 0.93.


@pytest.mark.parametrize(
    ("family", "rows", "most"),
    [(stats.cauchy(), 50, 0.8), (stats.lognorm(1.0), 50, 0.8), (stats.gumbel_r(), 250, 0.1)],
)
def test_skew_and_long_tails_are_followed(family, rows, most):
    key = jax.random.key(0)
    for seed in range(4):
        y = family.rvs(size=(rows + 4000, 2), random_state=np.random.default_rng(seed))
        model = fit(key, autoregressive_flow(key, 2), y[:rows], progress=False).model
        assert np.mean(family.logpdf(y[rows:]).sum(1) - model.log_prob(y[rows:])) < most
