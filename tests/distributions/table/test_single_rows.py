"""A model and its file keep nothing of one row."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from distributions import fit_density, save
from tests.distributions.saving.editing import numbers_in

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)


def patients(rows=500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "ward": rng.choice(list("abc"), rows),
            "age": rng.normal(45, 12, rows).round(),
            "cost": rng.lognormal(7, 1, rows).round(2),
            "dose": rng.choice([0.125, 0.375, 2.125], rows),
            "stay": np.where(rng.random(rows) < 0.1, rng.gamma(2, size=rows), np.nan),
        }
    )
    table.loc[7] = ["own", 104, 987_654.32, 7.625, 11.875]
    return table


@pytest.fixture(scope="module")
def density():
    return fit_density(KEY, patients(), missing="keep", members=1, progress=False)


def test_a_file_holds_no_value_of_a_single_row(density, tmp_path):
    save(tmp_path / "file", density)
    held, table = numbers_in(tmp_path / "file"), patients().drop(columns="ward")
    assert 0.375 in held  # A level that many rows have.
    single = [x.dropna().drop_duplicates(keep=False) for _, x in table.drop(columns="age").items()]
    single = np.concatenate([*single, [104]])
    assert not np.isin(single, held).any()
    pickled = pickle.dumps(density)
    assert not any(x.tobytes() in pickled or x.byteswap().tobytes() in pickled for x in single)


def test_a_rare_label_draws_rows_like_anyones(density):
    own, others = (density.sample(KEY, 3000, given=given) for given in ({"ward": "own"}, None))
    for name in ("age", "cost", "dose", "stay"):
        assert stats.ks_2samp(own[name], others[name]).statistic < 0.06
    assert own["cost"].max() < 200_000
    assert density.result.outliers.tolist() == [7]


def test_a_few_positive_values_among_gaps_stay_positive(density):
    assert density.sample(KEY, 5000)["stay"].min() >= 0
