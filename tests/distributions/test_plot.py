from types import SimpleNamespace

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bijectors import Affine, Exp, Inverse, Reverse, Sequential
from distributions import Independent, Normal, fit, fit_density, plot

RNG = np.random.default_rng(0)
NAMES = ["$a^^b$", r"cost $\nope$", "z"]
TABLE = pd.DataFrame(RNG.normal([0, 10, 20], 1, (500, 3)), columns=NAMES)
MODEL = Independent(Normal([0.0, 10.0, 20.0]))


@pytest.fixture(autouse=True)
def _render_and_close():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()  # Parsing the names as formulas would raise.
    plt.close("all")


def test_a_curve_and_its_histogram_are_densities():
    ax = plt.subplots()[1]
    data = TABLE[NAMES[0]].mask(TABLE.index == 3).mask(TABLE.index == 4, 1e9)
    assert plot.density(Normal(), data, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x), rtol=1e-4)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(498 / 499)
    assert ax.get_xlabel() == NAMES[0]


def test_bars_of_whole_numbers_hold_equally_many_values():
    ax = plot.density(Normal(), np.tile(np.arange(47), 20))
    heights = ax.patches[0].get_data().values
    assert np.ptp(heights[heights > 0][1:-1]) == 0


def test_a_marginal_comes_from_draws():
    x, y = plot.density(MODEL, TABLE, columns=NAMES[1]).lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm(10).pdf(x), atol=0.04)


@pytest.mark.parametrize(
    ("model", "table"), [(Independent(Normal([0.0, 10.0])), TABLE[NAMES[:2]]), (MODEL, TABLE)]
)
def test_contours_enclose_the_stated_mass(model, table):
    ax = plot.density(model, table, columns=NAMES[1::-1])
    paths = ax.collections[1].get_paths()
    radii = [np.hypot(*(path.vertices - [10, 0]).T).mean() for path in paths]
    np.testing.assert_allclose(radii, stats.rayleigh.ppf([0.95, 0.75, 0.5, 0.25]), rtol=0.04)
    assert [ax.get_ylabel(), ax.get_xlabel()] == NAMES[:2]


def test_a_fitted_distribution_finds_its_columns_by_name():
    table = TABLE[NAMES[:2]]
    model = fit(jax.random.key(0), Independent(Normal([0.0, 0.0])), table).model
    x, y = plot.qq(model, TABLE[NAMES[::-1]], column=NAMES[1]).lines[0].get_data()
    assert np.abs(x - y).mean() < 0.1
    with pytest.raises(ValueError, match="lacks 2 columns"):
        plot.density(model, table.add_suffix("!"))


def test_qq_pairs_the_quantiles():
    x, y = plot.qq(Normal(), [3, 1, 2, 4]).lines[0].get_data()
    np.testing.assert_allclose(x, stats.norm.ppf([0.125, 0.375, 0.625, 0.875]), rtol=1e-5)
    assert y.tolist() == [1, 2, 3, 4]
    x, y = plot.qq(MODEL, TABLE, column=NAMES[1]).lines[0].get_data()
    assert np.abs(x - y).mean() < 0.1


def test_corner_matches_samples_to_data_by_name():
    axes = plot.corner(TABLE[NAMES[::-1]] + 1, TABLE, columns=NAMES)
    assert [ax.get_xlabel() for ax in axes[-1]] == NAMES
    samples, data = (points.get_offsets().mean(0) for points in axes[2, 1].collections)
    np.testing.assert_allclose([samples, data], [[11, 21], [10, 20]], atol=0.15)


@pytest.mark.slow
def test_a_conditional_table_density_in_its_own_units():
    group = np.tile(["a", "b"], 250)
    table = pd.DataFrame({"group": group, "y": 1e6 + TABLE["z"] + 8 * (group == "b")})
    density = fit_density(jax.random.key(0), table, given="group", members=1, progress=False)
    x, y = plot.density(density, table, condition={"group": "b"}).lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm(1e6 + 28).pdf(x), atol=0.08)
    x, y = plot.qq(density, table).lines[0].get_data()
    assert np.median(np.abs(x - y)) < 0.2
    curve = plot.losses(density).lines[1]
    np.testing.assert_array_equal(curve.get_ydata(), density.result.validation_losses)


def test_losses_without_validation():
    (line,) = plot.losses(SimpleNamespace(losses=[3.0, 2.0])).lines
    assert line.get_xydata().tolist() == [[1, 3], [2, 2]]


def test_bijector_draws_a_graph_or_a_grid():
    x, y = plot.bijector(Inverse(Exp())).lines[0].get_data()
    np.testing.assert_allclose(y[x > 0], np.log(x[x > 0]), atol=1e-6)
    assert np.isnan(y[x < 0]).all()
    assert len(plot.bijector(Affine(scale=[1.0, 2.0, 3.0])).lines) == 3
    ax = plot.bijector(Sequential([Affine(scale=[1.0, 2.0]), Reverse()]))
    np.testing.assert_allclose(ax.dataLim.extents, [-6, -3, 6, 3])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.density(MODEL, TABLE), "Choose one or two"),
        (lambda: plot.density(MODEL, TABLE, columns="w"), "not 'w'"),
        (lambda: plot.qq(Normal(), TABLE), "3 columns, the model 1"),
        (lambda: plot.density(Normal([0.0, 1.0])), "batch shape"),
        (lambda: plot.density(Normal(), [np.nan]), "nothing to draw"),
    ],
)
def test_what_cannot_be_drawn_is_explained(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
