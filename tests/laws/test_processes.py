"""Several processes give the result of one, or all raise. None waits for ever."""

import numpy as np
import pytest
from scipy import stats

from tests.laws.processes import PARTS, WHOLE
from tests.two_processes import reports_of

pytestmark = pytest.mark.slow
ROWS = np.concatenate(PARTS)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    first, second = reports_of("tests.laws.processes", tmp_path_factory.mktemp("processes"))
    return {name: (first[name], second[name]) for name in first}


def test_one_process_may_ask_a_result_alone(reports):
    x = ROWS[:, 0]
    aic = 4 - 2 * stats.norm(x.mean(), x.std()).logpdf(x).sum()
    assert reports["aic"] == (pytest.approx(aic, rel=1e-5), None)


def test_series_of_two_lengths(reports):
    first, second = reports["series"]
    assert first == second
    assert np.isfinite(first).sum() == 10


def test_a_global_array_counts_each_row_once(reports):
    expected = [WHOLE.mean(), WHOLE.std(), WHOLE.std() / np.sqrt(len(WHOLE))]
    np.testing.assert_allclose(reports["sharded"], [expected] * 2, rtol=1e-4)


def test_columns_are_matched_by_name(reports):
    np.testing.assert_allclose(reports["columns"], [[*ROWS.mean(0), *ROWS.std(0)]] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("replicated", "count more than once"),
        ("sharded without a mesh", "mesh="),
        ("other columns", "'a'"),
        ("censored", "another kind of data"),
        ("failed write", "taken"),
    ],
)
def test_every_process_raises_the_cause(reports, name, cause):
    assert all(isinstance(text, str) and cause in text for text in reports[name]), reports[name]
