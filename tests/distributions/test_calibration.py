"""`calibration` and its plot, on models whose coverage is known."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bijectors import Bijector, static
from distributions import Normal, StandardNormal, Transformed, calibration, fit_density, plot

RNG = np.random.default_rng(0)
CONDITION = RNG.normal(size=(1500, 2))
DATA = pd.DataFrame(CONDITION + RNG.normal(size=(1500, 2)), columns=["$a^^b$", "_c"])


class AroundCondition(Bijector):
    spread: float = static()

    event_ndims_in = 1
    condition_shape = (2,)

    def _forward_and_log_det(self, x, condition):
        return condition + self.spread * x, 2 * np.log(self.spread)

    def _inverse_and_log_det(self, y, condition):
        return (y - condition) / self.spread, -2 * np.log(self.spread)


@pytest.fixture(autouse=True)
def _render_and_close():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")


def curves(ax):
    return {line.get_label(): line.get_xydata()[1:-3].T for line in ax.lines}


@pytest.mark.parametrize("spread", [1.0, 0.5])
def test_coverage_is_the_normal_and_chi_squared_formula(spread):
    model = Transformed(StandardNormal((2,)), AroundCondition(spread))
    data = DATA.mask((DATA.index == 3)[:, None] & np.ones(2, bool))
    ranks, coverage = plot.calibration(model, data, condition=CONDITION)
    found = curves(coverage)
    assert list(found) == [*DATA.columns, "joint"]
    for name, (levels, shares) in found.items():
        law = stats.chi2(2 if name == "joint" else 1)
        assert_allclose(shares, law.cdf(spread**2 * law.ppf(levels)), atol=0.04)
    heights = ranks.patches[-1].get_data().values
    assert (heights[0] > 3) if spread < 1 else np.abs(heights - 1).max() < 0.4


@pytest.mark.parametrize("spread", [1.0, 0.7, 1.5])
def test_ranks_give_the_true_coverage_and_notice_a_wrong_spread(spread):
    model = Transformed(StandardNormal((2,)), AroundCondition(spread))
    found = calibration(jax.random.key(0), model, DATA, condition=CONDITION)
    assert_allclose(found.ranks, stats.norm.cdf((DATA - CONDITION) / spread), atol=0.25)
    for level in (0.5, 0.9):
        expected = stats.chi2(1).cdf(spread**2 * stats.chi2(1).ppf(level))
        assert found.coverage(level) == pytest.approx(expected, abs=0.03)
    assert (found.p_value > 0.01) if spread == 1 else (found.p_value < 1e-6)


def test_p_values_of_a_right_model_are_seldom_small():
    rng, keys = np.random.default_rng(1), jax.random.split(jax.random.key(1), 200)
    p = [calibration(key, Normal(), rng.normal(size=rng.integers(20, 128))).p_value for key in keys]
    assert 0 < np.mean(np.array(p) < 0.1) < 0.15


def test_bad_arguments_are_named():
    model = Transformed(StandardNormal((2,)), AroundCondition(1.0))
    with pytest.raises(ValueError, match="takes a condition"):
        plot.calibration(model, DATA)
    with pytest.raises(ValueError, match=r"condition of shape \(1500, 2\)"):
        plot.calibration(model, DATA, condition=CONDITION[:5])
    with pytest.raises(ValueError, match="choose among"):
        plot.calibration(model, DATA, condition=CONDITION, columns="z")
    with pytest.raises(TypeError, match="and then the data"):
        plot.calibration(DATA, Normal())


@pytest.mark.slow
def test_a_table_with_ties_gaps_and_text_is_calibrated():
    table = DATA.assign(count=RNG.poisson(1.0, 1500), kind=RNG.choice(["x", "y"], 1500))
    density = fit_density(jax.random.key(0), table[:800], members=1, progress=False)
    held_out = table[800:].assign(_c=lambda rows: rows["_c"].mask(rows.index % 9 == 0))
    found = curves(plot.calibration(density, held_out.iloc[:, ::-1])[1])
    assert list(found) == [*DATA.columns, "count"]
    for levels, shares in found.values():
        assert_allclose(shares, levels, atol=0.08)
