"""Conditions that explain what would otherwise look like a glitch, or like noise."""

import jax
import numpy as np
import pytest
from scipy import stats

from bijectors import constraints
from distributions import ConvergenceWarning, coupling_flow, fit

pytestmark = pytest.mark.slow
NEW = 500


def fitted(condition, mean, noise, rows, glitch=None):
    """The result, and how many nats each new row scores under the truth."""
    y = mean + noise * np.random.default_rng(1).normal(size=len(mean))
    if glitch is not None:
        y[glitch] = -999.0
    key = jax.random.key(0)
    flow = coupling_flow(key, 1, condition_features=condition.shape[1])
    result = fit(key, flow, y[:rows, None], condition=condition[:rows], progress=False)
    score = result.model.log_prob(y[rows:, None], condition=condition[rows:])
    return result, stats.norm.logpdf(y, mean, noise)[rows:] - score


@pytest.mark.parametrize(
    ("rows", "means", "baseline"),
    [
        (60, [0, 1, 2, 300, 3, -1], False),
        (60, [0, 0, 0, 30, 0, 0], True),
        (400, [0, 0, 0, 300, 0, 0], False),
    ],
)
def test_a_rare_level_far_from_the_others_is_learned(rows, means, baseline):
    level = np.random.default_rng(0).choice([0, 1, 2, 4, 5], rows + NEW)
    level[:3] = level[rows::25] = 3
    condition = np.eye(6)[level]
    condition[:, 3] *= not baseline  # The level is then the one with no column.
    result, loss = fitted(condition, np.float64(means)[level], 0.1, rows, glitch=10)
    assert result.outliers.tolist() == [10]
    assert loss.mean() < 0.5
    assert loss[level[rows:] == 3].mean() < 2


@pytest.mark.parametrize("spread", [1e4, 1e7])
def test_a_duration_follows_two_timestamps(spread):
    condition = np.random.default_rng(0).normal(size=(60 + NEW, 6))
    condition[:, 0] = 1.7e9 + spread * condition[:, 0]
    condition[:, 1] = condition[:, 0] + 3600 + 600 * condition[:, 1]
    _, loss = fitted(condition, condition[:, 1] - condition[:, 0], 10.0, 60)
    assert loss.mean() < 0.3


@pytest.mark.parametrize("glitch", [8.0, 15.0, -999.0, 1e6])
def test_a_glitch_in_a_condition_does_not_flatten_the_trend(glitch):
    condition = np.random.default_rng(0).normal(size=(60 + NEW, 6))
    mean = 3 * condition[:, 0] + condition[:, 1]
    condition[3, 0] = glitch
    _, loss = fitted(condition, mean, 0.1, 60)
    assert loss.mean() < 1


@pytest.mark.parametrize(("rows", "glitch"), [(40, 9999.0), (40, 99.0), (100, 9999.0)])
def test_rows_with_a_wild_condition_are_left_out(rows, glitch):
    condition = np.random.default_rng(0).normal(size=(rows + NEW, 6))
    mean = 3 * condition[:, 0]
    condition[3:6, 0] = glitch
    result, loss = fitted(condition, mean, 0.1, rows)
    assert result.converged
    assert result.outliers.tolist() == [3, 4, 5]
    assert loss.mean() < 0.3


def test_many_wild_conditions_are_named():
    condition = np.random.default_rng(0).normal(size=(1000 + NEW, 6))
    mean = 3 * condition[:, 0]
    condition[3:9, 2] = -999.0
    with pytest.warns(ConvergenceWarning, match="row 3, where column 2 of the condition is -999"):
        fitted(condition, mean, 0.1, 1000)


def test_a_glitch_among_thirty_rows_is_left_out():
    condition = np.random.default_rng(0).normal(size=(30 + NEW, 6))
    result, loss = fitted(condition, 3 * condition[:, 0], 0.1, 30, glitch=5)
    assert result.outliers.tolist() == [5]
    assert loss.mean() < 0.5


@pytest.mark.parametrize("rows", [300, 3000])
def test_a_weak_but_clear_effect_is_kept(rows):
    condition = np.random.default_rng(0).normal(size=(rows + NEW, 6))
    slope = 8 / np.sqrt(rows)  # Eight standard errors.
    result, _ = fitted(condition, slope * condition[:, 0], 1.0, rows)
    ends = np.outer([-1, 1], np.eye(6)[0])
    low, high = np.median(result.model.sample(jax.random.key(0), 20_000, condition=ends), 0)
    assert (high - low) / 2 == pytest.approx(slope, rel=3 / 8)


@pytest.mark.parametrize("family", [stats.lognorm(1.5), stats.uniform(0, 1)])
def test_a_logarithm_of_a_positive_condition_is_followed(family):
    condition = family.rvs(size=(100 + NEW, 6), random_state=np.random.default_rng(0))
    _, loss = fitted(condition, np.log(condition[:, 0] ** 2 / condition[:, 1]), 0.1, 100)
    assert loss.mean() < 0.1


def test_far_beyond_the_rows_the_width_is_that_of_least_squares():
    condition = np.random.default_rng(0).standard_cauchy((200 + NEW, 6))
    condition[200:205, 0] = far = np.array([-1e5, -1e4, 1e4, 1e5, 1e6])
    result, loss = fitted(condition, condition[:, 0], 1.0, 200)
    assert loss.mean() < 0.3
    kept = np.delete(condition[:200, 0], result.outliers)
    error = (
        np.abs(far) * stats.linregress(kept, np.random.default_rng(2).normal(size=len(kept))).stderr
    )
    widths = result.model.sample(jax.random.key(0), 2000, condition=condition[200:205]).std(0)
    np.testing.assert_allclose(np.log(widths[:, 0] / error), 0, atol=np.log(2))


@pytest.mark.parametrize(("shape", "seed"), [(0.4, 0), (0.4, 1), (1.0, 0)])
def test_the_long_lower_tail_of_a_gamma_gives_no_long_upper_one(shape, seed):
    rng, key = np.random.default_rng(seed), jax.random.key(0)
    condition = rng.normal(size=(200, 6))
    y = rng.gamma(shape, np.exp(condition[:, :1]))
    flow = coupling_flow(key, 1, condition_features=6, support=constraints.positive)
    model = fit(key, flow, y, condition=condition, progress=False).model
    draws = model.sample(key, 20_000, condition=np.zeros(6))
    assert draws.mean() == pytest.approx(shape, rel=0.5)
    assert np.quantile(draws, 0.99) < 2 * stats.gamma.ppf(0.99, shape)


def test_a_changing_scale_is_followed_on_few_rows_and_not_far_beyond_them():
    condition = np.random.default_rng(0).uniform(0, 5, (200 + NEW, 6))
    result, loss = fitted(condition, np.zeros(len(condition)), 1 + condition[:, 0], 200)
    assert loss.mean() < 0.07  # One scale for all would lose 0.17.
    far = np.outer([-100, 100], np.eye(6)[0]) + 2.5
    spreads = result.model.sample(jax.random.key(0), 2000, condition=far).std(0)
    assert ((spreads > 0.5) & (spreads < 24)).all()


def test_the_quiet_rows_set_the_trend():
    condition = np.random.default_rng(0).uniform(-1, 1, (400 + NEW, 6))
    mean, noise = condition[:, 0] + condition[:, 1], 100 ** condition[:, 0]
    _, loss = fitted(condition, mean, noise, 400)
    assert loss[condition[400:, 0] < -0.8].mean() < 0.2


def test_the_rows_of_a_rare_noisy_level_are_kept():
    condition = np.random.default_rng(0).normal(size=(400 + NEW, 6))
    rare = np.arange(len(condition)) % 50 == 0
    condition[:, 0] = rare
    result, loss = fitted(condition, condition[:, 1], np.where(rare, 100.0, 1.0), 400, glitch=10)
    assert result.outliers.tolist() == [10]
    assert loss[rare[400:]].mean() < 1


def test_a_glitch_within_the_range_of_the_data_does_not_tilt_the_trend():
    condition = np.random.default_rng(0).normal(size=(60 + NEW, 6))
    mean = 50 + 10 * condition[:, 0]
    mean[np.argmax(mean[:60])] = 30.0
    _, loss = fitted(condition, mean, 0.1, 60)
    assert loss.mean() < 0.6


@pytest.mark.parametrize("glitch", [1e9, 1e30])
def test_a_condition_of_any_size_is_left_out(glitch):
    condition = np.random.default_rng(0).normal(size=(60 + NEW, 6))
    mean = 3 * condition[:, 0] + condition[:, 1]
    condition[3, 0] = glitch
    result, loss = fitted(condition, mean, 0.1, 60)
    assert result.outliers.tolist() == [3]
    assert loss.mean() < 0.1
