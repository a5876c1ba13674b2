"""Samples of each kind of column, against the laws that made the table."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from distributions import fit_density

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
LEVELS, SHARES = [0, 3.258, 3.932, 4.564, 4.615], [0.55, 0.2, 0.07, 0.13, 0.05]


def fit(table, **options):
    return fit_density(KEY, table, progress=False, **{"members": 2, **options})


def awkward(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "claim": (rng.random(rows) < 0.1) * rng.lognormal(0, 1.5, rows),
            "profit": (rng.random(rows) < 0.1) * rng.normal(0, 50, rows),
            "level": rng.choice(LEVELS, rows, p=SHARES),
            "price": rng.lognormal(2, 0.7, rows).round(2),
            "stars": (2 * rng.normal(4, 0.9, rows)).round().clip(1, 10) / 2,
            "visits": rng.poisson(3, rows).astype(np.int16),
            "capped": rng.normal(size=rows).clip(None, 1),
        }
    )


@pytest.fixture(scope="module")
def density():
    return fit(awkward(2000))


@pytest.fixture(scope="module")
def draws(density):
    return density.sample(KEY, 20_000)


def test_a_point_mass_at_the_end_of_the_range(draws):
    claim, capped = draws["claim"], draws["capped"]
    assert (claim == 0).mean() == pytest.approx(0.9, abs=0.02)
    assert claim.min() == 0
    assert claim[claim > 0].median() == pytest.approx(1, abs=0.3)
    assert capped.max() == 1
    assert (capped == 1).mean() == pytest.approx(stats.norm.sf(1), abs=0.025)


def test_a_point_mass_inside_the_range(draws):
    assert (draws["profit"] == 0).mean() == pytest.approx(0.9, abs=0.02)
    assert draws["profit"].std() == pytest.approx(50 * 0.1**0.5, rel=0.15)


def test_uneven_levels_are_drawn_and_scored_by_their_shares(density, draws):
    shares = draws["level"].value_counts(normalize=True).sort_index()
    assert shares.index.tolist() == LEVELS
    seen = awkward(2000)["level"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(shares, seen, atol=0.025)
    scores = density.log_prob({"level": [*LEVELS, -1, 4.0]}, missing="marginalize")
    np.testing.assert_allclose(np.exp(scores[:5]), seen, atol=0.025)
    assert np.isfinite(scores).all()
    assert (scores[5:] < -8).all()


def test_samples_are_on_the_grid_and_in_the_type(draws):
    assert draws.dtypes.equals(awkward(1).dtypes)
    assert (draws["price"] == draws["price"].round(2)).all()
    assert not set(draws["price"]) <= set(awkward(2000)["price"])
    assert set(draws["stars"]) <= set(np.arange(0, 5.5, 0.5))
    assert (draws["stars"] == 5).mean() == pytest.approx(stats.norm.sf(4.75, 4, 0.9), abs=0.03)
    assert draws["visits"].min() == 0


def test_a_grid_value_scores_its_cell_over_the_width(density):
    stars = np.arange(-5, 5.5, 0.5)
    mass = 0.5 * np.exp(density.log_prob({"stars": stars}, missing="marginalize"))
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    prob = np.exp(density.log_prob({"price": [4.0, 7.5, 15.0]}, missing="marginalize"))
    np.testing.assert_allclose(prob, stats.lognorm(0.7, 0, np.e**2).pdf([4, 7.5, 15]), rtol=0.15)
    assert np.isfinite(density.log_prob({"visits": [40, -1, 2.5]}, missing="marginalize")).all()


def test_repr_says_how_each_column_was_read(density):
    lines = dict(line.split(maxsplit=1) for line in repr(density).splitlines()[1:])
    assert lines["x"] == "continuous"
    assert lines["profit"] == "continuous, point mass at 0"
    assert lines["level"].startswith("5 levels: 0, 3.258")
    assert lines["price"].startswith("steps of 0.01")
    assert lines["visits"].startswith("counts")


def test_a_redundant_column_changes_nothing_in_the_others():
    rng = np.random.default_rng(0)
    a = rng.normal(15, 8, 2000)
    draws = fit({"wealth": 1 + rng.pareto(1.16, 2000), "a": a, "b": 1.8 * a + 32}).sample(
        KEY, 20_000
    )
    assert np.mean(draws["wealth"] < 1) < 0.02
    assert stats.kstest(draws["wealth"], stats.pareto(1.16).cdf).statistic < 0.04
    assert stats.kstest(draws["a"], stats.norm(15, 8).cdf).statistic < 0.04
    assert np.quantile(np.abs(draws["b"] - 1.8 * draws["a"] - 32), 0.99) < 0.01


def test_a_condition_that_spans_decades():
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 4, 5000)
    density = fit({"theta": theta, "x": rng.lognormal(theta, 0.3)}, given="x")
    shrink = 16 / (16 + 0.09)
    for x in (1e-3, 1.0, 1e3):
        draws = density.sample(KEY, 5000, given={"x": x})["theta"]
        assert draws.mean() == pytest.approx(shrink * np.log(x), abs=0.06)
        assert draws.std() == pytest.approx(0.3 * shrink**0.5, rel=0.12)
