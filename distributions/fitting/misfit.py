"""Whether a flexible model is grossly off on its held-out rows.

Only draws are used: scoring them too would take a continuous flow longer than its training.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from distributions.distribution import Distribution
from distributions.fitting.calibration import Calibration, on_one_turn, ranks_among
from distributions.fitting.job import Job
from distributions.stats.neighbours import log_density_ratios
from distributions.stats.rows import VALUES_AT_ONCE, Rows, equal_batches

_ROWS_CHECKED, _NEIGHBOURS, _DRAWS = 512, 2048, 19
_FEWEST_ROWS = 20
_MOST_COLUMNS = 16  # Beyond this, neighbours are too far apart to show anything.
_GROSS_LOSS = 0.3  # In nats for each column.


def gross_misfit(
    job: Job, model: Any, training: Rows, held_out: Rows | None, seed: int
) -> list[str]:
    """A warning, if there is cause. The rows are cleaned ones."""
    if not _can_check(model, training):
        return []
    rng, key = np.random.default_rng(seed), jax.random.key(seed // 2)
    rows = _unweighted(model, held_out or training, _ROWS_CHECKED, rng)
    if not rows.size:
        return []
    drawn = _draws(key, model, rows, _DRAWS * rows.size).reshape(_DRAWS, rows.size, -1)
    ranks = ranks_among(drawn, rows.data.reshape(rows.size, -1), rng)
    names = job.source.labels[0].columns or range(ranks.shape[1])
    if (warnings := Calibration(ranks, names).gross_misfit()) or not held_out:
        return warnings
    return _too_smooth(key, model, _unweighted(model, training, _NEIGHBOURS, rng), rows)


@contextlib.contextmanager
def compiling_the_check(model: Any, training: Rows) -> Iterator[None]:
    """Compile `sample`, for `gross_misfit` and the user, while a model like this one is trained."""
    rows, x64 = training.take(slice(1)), jax.config.read("jax_enable_x64")

    def rehearse() -> None:
        with jax.enable_x64(x64):  # Each thread has its own settings.
            _draws(jax.random.key(0), model, rows, 1)

    with ThreadPoolExecutor(1) as pool:
        if _can_check(model, training):
            pool.submit(rehearse)  # The check itself will raise any error.
        yield


def _can_check(model: Any, rows: Rows) -> bool:
    return isinstance(model, Distribution) and not model.batch_shape and rows.data.ndim <= 2


def _draws(key: jax.Array, model: Distribution, rows: Rows, count: int) -> np.ndarray:
    """Draws at the rows' conditions in turn, in parts that share one compiled program."""
    length = min(_NEIGHBOURS, rows.rows_in(VALUES_AT_ONCE))
    parts = equal_batches(np.arange(count) % rows.size, length)
    shape = length if rows.condition is None else ()
    drawn = [
        model.sample(jax.random.fold_in(key, i), shape, condition=rows.take(part).condition)
        for i, part in enumerate(parts)
    ]
    return np.concatenate(drawn)[:count]


def _unweighted(model: Distribution, rows: Rows, most: int, rng: np.random.Generator) -> Rows:
    """Rows that are kept in proportion to their weights stand for the weighted data."""
    weights = np.asarray(rows.weights)
    kept = np.flatnonzero(rng.uniform(size=rows.size) * weights.max() < weights)
    rows = rows.take(rng.permutation(kept)[:most])
    return rows._replace(data=on_one_turn(model, rows.data))


def _too_smooth(key: jax.Array, model: Distribution, training: Rows, held_out: Rows) -> list[str]:
    """A blur around a thin shape can be calibrated in every column."""

    def joined(rows: Rows) -> np.ndarray:
        return np.hstack([x.reshape(rows.size, -1) for x in rows[:2] if x is not None])

    if (points := joined(held_out)).shape[1] > _MOST_COLUMNS:
        return []
    # A row's own repeats are no sign of detail that the model could learn.
    firsts = np.unique(np.vstack([joined(training), points]), True, axis=0)[1]
    points = points[firsts[firsts >= training.size] - training.size]
    training = training.take(firsts[firsts < training.size])
    if min(training.size, len(points)) < _FEWEST_ROWS:
        return []
    drawn = _draws(key, model, training, training.size)
    sets = points, joined(training), joined(training._replace(data=drawn))
    if not all(np.isfinite(each).all() for each in sets):  # A condition may have absent items.
        return []
    ratios = log_density_ratios(*sets)
    if len(ratios) < _FEWEST_ROWS:
        return []
    loss, error = ratios.mean(), ratios.std() / np.sqrt(len(ratios))
    if loss < max(_GROSS_LOSS * training.data[0].size, 4 * error):
        return []
    return [
        f"the model is far smoother than the data: by their nearest neighbours, the held-out rows "
        f"should score about {loss:.1f} nats higher. Give it more rows or a more flexible model."
    ]
