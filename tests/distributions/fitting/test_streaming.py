"""Data that is never loaded whole: memory maps and iterables of batches."""

import itertools
import tracemalloc

import jax
import numpy as np
import pytest

from bijectors import constraints
from distributions import ConvergenceWarning, Normal, fit
from distributions.data.checks import Expected
from distributions.data.source import read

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


def test_an_endless_generator_is_read_only_as_far_as_needed():
    seeds = itertools.count()
    result = fit(KEY, MODEL, (draws(seed, 512) for seed in seeds), **OPTIONS)
    assert_recovers(result)
    assert next(seeds) == pytest.approx((256 * len(result.losses) + 1638) / 512, abs=1)


def test_a_generator_that_runs_out():
    with pytest.warns(ConvergenceWarning, match="batches ran out"):
        result = fit(KEY, MODEL, (draws(seed, 512) for seed in range(40)), **OPTIONS)
    assert len(result.losses) == (40 * 512 - 1638) // 256


def test_weights_travel_with_their_batches():
    far = np.arange(512) % 2 == 1
    batches = [{"data": draws(k, 512) + 500 * far[:, None], "weights": ~far} for k in range(40)]
    assert_recovers(fit(KEY, MODEL, batches, **OPTIONS))


def test_held_out_rows_stay_out_of_every_pass():
    class Loader:
        def __iter__(self):
            buffer = np.zeros(1000)
            for first in range(0, 20_000, 1000):
                buffer[:] = np.arange(first, first + 1000)
                yield buffer

    source = read(
        Expected(lambda shape: ((), None), 0, constraints.real, "", ""), Loader(), None, None
    )
    held_out = np.array([0, 999, 1000, 16_999])
    parts = source.stream.training_rows(source.rows, held_out)
    seen = np.concatenate([part.data for part in itertools.islice(parts, 4 + 20)])
    np.testing.assert_array_equal(seen, np.tile(np.delete(np.arange(20_000), held_out), 2))


def test_a_bad_value_late_in_a_stream_is_named():
    batches = [draws(seed, 512) for seed in range(40)]
    batches[38][5, 2] = np.inf
    with pytest.raises(ValueError, match="batch 38 has inf at row 5, column 2"):
        fit(KEY, MODEL, batches, **OPTIONS)
