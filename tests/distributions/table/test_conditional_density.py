"""A density of bounded columns given others: its samples, its errors and its file."""

import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from bijectors import constraints
from distributions import TableDensity, fit_density, load, save

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)


def farm(rows, seed=0):
    rng = np.random.default_rng(seed)
    kind, wet = rng.choice(["oats", "rye"], rows), rng.random(rows) < 0.5
    area = rng.integers(1, 100, rows)
    return {
        "kind": kind,
        "rain": np.where(wet, rng.exponential(3, rows), 0) * (rng.random(rows) < 0.6),
        "share": rng.beta(0.7, 2, rows),
        "crop": rng.normal(area / 10 + 20 * (kind == "rye")),
        "wet": wet,
        "area": area,
    }


@pytest.fixture(scope="module")
def conditional():
    table = farm(1001)
    table["crop"][17] = np.nan
    supports = {"rain": constraints.positive, "share": constraints.interval(0, 1)}
    frame = pl.DataFrame(table).with_columns(pl.col("kind").cast(pl.Categorical))
    with pytest.warns(UserWarning, match=r"Dropped 1 of 1,001 rows \(row 17\).*'crop'"):
        return fit_density(
            KEY,
            frame,
            given=["kind", "wet", "area"],
            supports=supports,
            missing="drop",
            members=2,
            progress=False,
        )


def test_samples_follow_what_is_given(conditional):
    assert conditional.columns == ("rain", "share", "crop")
    draws = conditional.sample(KEY, 2000, given={"area": 80, "kind": "rye", "wet": True})
    assert draws.columns == list(farm(1))
    assert draws.select("kind", "wet", "area").unique().rows() == [("rye", True, 80)]
    quartiles = np.quantile(draws["crop"], [0.25, 0.5, 0.75])
    np.testing.assert_allclose(quartiles, stats.norm(28).ppf([0.25, 0.5, 0.75]), atol=0.35)


def test_samples_stay_in_range_and_reproduce_the_mass_on_a_bound(conditional):
    draws = conditional.sample(KEY, given=pd.DataFrame(farm(4000, seed=1)))
    assert 0 < draws["share"].min() < draws["share"].max() < 1
    assert draws["rain"].min() == 0
    assert (draws["rain"] == 0).mean() == pytest.approx(0.7, abs=0.05)
    assert np.isfinite(conditional.log_prob(draws)).all()


def test_a_table_may_give_a_modelled_column_too(conditional):
    given = {name: farm(5)[name] for name in ("kind", "wet", "area", "crop")}
    draws = conditional.sample(KEY, given=pl.DataFrame(given))
    np.testing.assert_array_equal(draws["crop"], given["crop"])
    assert draws.equals(conditional.sample(KEY, given=given))


def test_bounds_are_accepted_and_what_is_beyond_them_is_impossible(conditional):
    table = farm(5) | {"rain": [0, 0, 0, -1e-9, 0], "share": [0.5, 0, 1, 0.5, 1 + 1e-9]}
    scores = conditional.log_prob(table)
    assert np.isfinite(scores[:3]).all()
    assert (scores[3:] == -np.inf).all()


@pytest.mark.parametrize(
    ("n", "given", "message"),
    [
        (1, {"kind": "rice", "wet": True, "area": 3}, "'kind' holds 'rice'.*are 'oats', 'rye'"),
        (1, {"kind": "rye", "wet": True, "area": "big"}, "'area' holds text"),
        (1, {"kind": "rye", "wet": True, "area": None}, "'area' has 1 missing value"),
        (1, {"kind": "rye"}, "lacks 2 columns: 'wet', 'area'"),
        (1, {"kind": "rye", "wet": True, "area": 3, "rain": -1}, "'rain'.*outside its support"),
        (1, {"kind": "rye", "wet": True, "area": 3, "rain": 0, "Crop": 1}, "given names 'Crop'"),
        (1e3, farm(1), "n must be an integer"),
        (1, None, "Pass given="),
        (3, farm(2), "given has 2 rows but n is 3"),
    ],
)
def test_bad_conditions_are_explained(conditional, n, given, message):
    with pytest.raises(ValueError, match=message):
        conditional.sample(KEY, n, given=given)


def test_saving_keeps_every_bit(conditional, tmp_path):
    save(tmp_path / "farm.safetensors", conditional)
    table = farm(50, seed=1)
    for copy in (load(tmp_path / "farm.safetensors"), pickle.loads(pickle.dumps(conditional))):
        np.testing.assert_array_equal(copy.log_prob(table), conditional.log_prob(table))
        assert copy.sample(KEY, given=table).equals(conditional.sample(KEY, given=table))
        np.testing.assert_array_equal(copy.result.losses, conditional.result.losses)
        assert copy.result.model is copy.distribution


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("order"),
        lambda state: state.update(kind="os"),
        lambda state: state.update(order=state["order"][1:]),
        lambda state: state.update(distribution=3),
        lambda state: state.update(hidden=(10**12,)),
        lambda state: state.update(members=()),
        lambda state: state["members"][0].update(orders=np.zeros((4, 3), int)),
        lambda state: state["members"][0].update(covariance=-state["members"][0]["covariance"]),
        lambda state: state["columns"][0].update(warp=None),
        lambda state: state["columns"][0]["storage"].update(zone="../../etc"),
        lambda state: state["members"][0].update(inputs=state["members"][0]["inputs"] + 50),
        lambda state: state.update(rules=({"columns": (3, 99), "values": (0.0, 1.0)},)),
        lambda state: state.update(gaps=({"column": 99, "terms": (), "weights": (0.0,)},)),
        lambda state: state.update(losses="none"),
        lambda state: state.update(validation_steps=np.zeros(1)),
        lambda state: state["columns"][0].update(scale=0.0),
        lambda state: state["columns"][0].update(center="1"),
        lambda state: state["columns"][1].update(low=2.0),
        lambda state: state["given"][0].update(labels=("oats", "rye", "rice")),
        lambda state: state["given"][0].update(labels=({}, {})),
    ],
)
def test_an_inconsistent_state_is_refused(conditional, damage):
    state = conditional._state()
    damage(state)
    with pytest.raises(ValueError, match=r"TableDensity|[Cc]olumn"):
        TableDensity._from_state(state)
