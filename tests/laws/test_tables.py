"""The laws of `test_fits.py` that apply to a table density."""

import functools

import numpy as np
import pandas as pd
import pytest

import distributions as d
from tests.distributions.saving.editing import numbers_in
from tests.laws.subjects import KEY, rng_for

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def draw(rng, n):
    kind, u, v = rng.integers(3, size=n), rng.normal(size=n), rng.normal(size=n)
    share = np.clip(0.5 + 3 * (v + 0.5 * u), 0, 1)  # Two point masses.
    columns = {"x": kind + u, "share": share, "count": rng.poisson(np.exp(1 + 0.3 * u))}
    return pd.DataFrame(columns | {"kind": np.array(["a", "b", "c"])[kind]})


def fitted(table):
    return d.fit_density(KEY, table, members=2, progress=False)


TABLE, NEW = (draw(rng_for("table", str(n)), n) for n in (900, 2000))


@functools.cache
def plain():
    return fitted(TABLE)


def score(density, table=NEW):
    return density.log_prob(table).mean()


def test_units():
    rng = rng_for("table units")
    scale = 10.0 ** (rng.choice([-1, 1]) * rng.uniform(9, 12))
    shift = scale * 10.0 ** rng.uniform(8, 9)
    table, new = (rows.assign(x=shift + scale * rows.x) for rows in (TABLE, NEW))
    assert score(fitted(table), new) + np.log(scale) == pytest.approx(score(plain()), abs=0.05)


def test_names():
    np.testing.assert_array_equal(plain().log_prob(NEW.iloc[:, ::-1]), plain().log_prob(NEW))
    with pytest.raises(ValueError, match="'share'"):
        plain().log_prob(NEW.rename(columns={"share": "part"}))


def test_order():
    assert score(fitted(TABLE.sort_values("x"))) > score(plain()) - 0.05


def test_no_memory():
    fitted(draw(rng_for("other table"), len(TABLE)))
    assert score(fitted(TABLE)) == score(plain())


def test_one_wild_value():
    wild = TABLE.assign(x=TABLE.x.mask(TABLE.index == 17, -999.0))
    assert score(fitted(wild)) > score(plain()) - 0.05


@pytest.mark.parametrize("column", ["x", "share", "count"])
def test_answers_agree(column):
    prediction, levels = plain().predict(NEW[:20], column), np.linspace(0.02, 0.98, 25)
    points, draws = prediction.quantile(levels), prediction.sample(KEY, 10_000)
    assert (np.diff(points) >= 0).all()
    for level, point in zip(levels, points.T, strict=True):
        np.testing.assert_array_less(level - 1e-6, prediction.cdf(point))
        np.testing.assert_array_less((draws < point[:, None]).mean(1), level + 0.02)
        np.testing.assert_allclose(
            (draws <= point[:, None]).mean(1), prediction.cdf(point), atol=0.025
        )


def test_no_strays():
    x = plain().sample(KEY, 100_000).x
    assert np.abs(x - TABLE.x.mean()).max() < 10 * TABLE.x.std()


def test_no_rows(tmp_path):
    d.save(tmp_path / "table", plain())
    values, counts = np.unique(TABLE[["x", "share"]], return_counts=True)
    assert not np.isin(values[counts == 1], numbers_in(tmp_path / "table")).any()


def test_the_verdict():
    assert (plain().result.converged, plain().result.warnings) == (True, ())
    assert d.calibration(KEY, plain(), NEW).coverage(0.9) == pytest.approx(0.9, abs=0.03)
    assert d.calibration(KEY, plain(), NEW.assign(x=NEW.x + 1)).p_value < 1e-6
    with pytest.warns(d.ConvergenceWarning, match="not converged after 1 steps"):
        assert not d.fit_density(KEY, TABLE, members=1, steps=1, progress=False).result.converged
