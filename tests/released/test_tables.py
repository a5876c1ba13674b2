"""A stored table density answers as it did when it was saved."""

import json

import numpy as np
import pandas as pd
import pytest

from distributions import load, save
from tests.released.tables import FOLDER, KEY, answers

FILES = sorted(FOLDER.glob("*/*.safetensors"))
pytestmark = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")
# In version 2, a later point mass could take an earlier one's quantile.
CORRECTED = {"version_2/masses": {"contacts: quantiles": {14: 14.0}}}


@pytest.mark.slow
def test_gives_the_recorded_answers(path):
    found = answers(load(path), pd.read_parquet(path.with_suffix(".parquet")))
    record = json.loads(path.with_suffix(".json").read_text())
    for name, entries in CORRECTED.get(f"{path.parent.name}/{path.stem}", {}).items():
        record[name] = [entries.get(i, x) for i, x in enumerate(record[name])]
    assert found.keys() == record.keys()
    for name, expected in record.items():
        if isinstance(expected[0], str):
            assert found[name] == expected
        else:  # Relative to the spread, as dates are far from 0.
            slack = 1e-4 * (1 + np.ptp(np.array(expected, float)))
            slack *= 100 if name == "distribution" else 1  # It is in float32.
            np.testing.assert_allclose(found[name], expected, rtol=0, atol=slack, err_msg=name)


def test_is_saved_again_whole(path, tmp_path):
    density, rows = load(path), pd.read_parquet(path.with_suffix(".parquet"))
    save(tmp_path / "again", density)
    again = load(tmp_path / "again")
    np.testing.assert_array_equal(again.log_prob(rows), density.log_prob(rows))
    given = rows[list(density.given)] if density.given else None
    draws = again.sample(KEY, 6, given=given)
    pd.testing.assert_frame_equal(draws, density.sample(KEY, 6, given=given))
    assert draws.dtypes.equals(rows.dtypes)
    assert repr(again) == repr(density)
