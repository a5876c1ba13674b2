"""Data that is never loaded whole: memory maps and iterables of batches."""

import itertools
import tracemalloc

import jax
import numpy as np
import pytest
from scipy import stats

from distributions import ConvergenceWarning, Normal, fit
from distributions.data import stream
from distributions.stats.rows import Rows

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
MODEL = Normal(np.zeros(4), np.ones(4))
OPTIONS = {"batch_size": 256, "validation_fraction": 0.1, "progress": False}


def draws(seed, rows):
    return 1e4 + 50 * np.random.default_rng(seed).standard_normal((rows, 4), np.float32)


def mapped(path, rows):
    np.save(path, draws(0, rows))
    return np.load(path, mmap_mode="r")


def assert_recovers(result):
    assert result.converged
    np.testing.assert_allclose(result.model.loc, 1e4, atol=2.5)
    np.testing.assert_allclose(result.model.scale, 50, rtol=0.05)


def test_a_memory_map_gives_the_same_fit_as_its_array(tmp_path):
    data = mapped(tmp_path / "x.npy", 16384)
    results = [fit(KEY, MODEL, x, **OPTIONS) for x in (data, np.array(data))]
    assert_recovers(results[0])
    np.testing.assert_array_equal(results[0].model.loc, results[1].model.loc)


def test_memory_does_not_grow_with_a_memory_map(tmp_path):
    peaks = []
    for rows in (1_100_000, 1_100_000, 4_400_000):  # The first call compiles.
        data = mapped(tmp_path / f"{len(peaks)}.npy", rows)
        if peaks:
            tracemalloc.start()
        with pytest.warns(ConvergenceWarning):
            result = fit(KEY, MODEL, data, steps=100, progress=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.05 * peaks[1] < data.nbytes
    with pytest.raises(ValueError, match="in memory"):
        result.standard_errors()


def test_an_endless_generator_is_read_only_as_far_as_the_steps_reach():
    seeds = itertools.count()
    assert_recovers(fit(KEY, MODEL, (draws(seed, 512) for seed in seeds), steps=3000, **OPTIONS))
    assert next(seeds) == 3001


def test_an_endless_generator_that_drifts_is_not_trusted():
    batches = (draws(seed, 512) + seed for seed in itertools.count())
    with pytest.warns(ConvergenceWarning, match="had not ended after 51,200 rows"):
        fit(KEY, MODEL, batches, steps=100)


def test_past_its_limit_a_stream_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(stream, "MOST_NUMBERS", 5000)
    batches = (Rows(np.arange(first, first + 300)) for first in range(0, 90_000, 300))
    kept = stream.spool(batches, np.inf, 1).rows.data
    assert len(np.unique(kept)) == 5000
    assert stats.kstest(kept / 90_000, "uniform").pvalue > 0.01


def test_batches_may_change_their_dtype_and_reuse_a_buffer():
    def batches(buffer):
        yield np.arange(10)
        for k in range(3):
            buffer[:] = k + 0.25
            yield buffer

    expected = np.append(np.arange(10), np.repeat([0.25, 1.25, 2.25], 7))
    assert fit(KEY, Normal(), batches(np.zeros(7))).model.loc == pytest.approx(expected.mean())


def test_weights_travel_with_their_batches():
    far = np.arange(512) % 2 == 1
    batches = [{"data": draws(k, 512) + 500 * far[:, None], "weights": ~far} for k in range(40)]
    assert_recovers(fit(KEY, MODEL, batches, **OPTIONS))


def test_a_bad_value_late_in_a_stream_is_named():
    batches = [draws(seed, 512) for seed in range(40)]
    batches[38][5, 2] = np.inf
    with pytest.raises(ValueError, match="batch 38 has inf at row 5, column 2"):
        fit(KEY, MODEL, batches, **OPTIONS)
