"""Whether a flexible model is grossly off on its held-out rows."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from distributions.distribution import Distribution
from distributions.fitting.calibration import calibration, draws_beside
from distributions.fitting.job import Job
from distributions.stats.neighbours import log_density_ratios
from distributions.stats.rows import Rows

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
    rows = _unweighted(held_out or training, _ROWS_CHECKED, rng)
    if not rows.size:
        return []
    found = calibration(key, model, rows.data, condition=rows.condition, draws=_DRAWS)
    names = job.source.labels[0].columns or found.columns
    return replace(found, columns=names).gross_misfit() or (
        _too_smooth(key, model, _unweighted(training, _NEIGHBOURS, rng), rows) if held_out else []
    )


@contextlib.contextmanager
def compiling_the_check(model: Any, training: Rows) -> Iterator[None]:
    """Compile for `gross_misfit` on another core, while a model like this one is trained."""
    rows, x64 = training.take(slice(1)), jax.config.read("jax_enable_x64")

    def rehearse() -> None:
        with jax.enable_x64(x64), jax.set_mesh(None):  # Each thread has its own settings.
            draws_beside(jax.random.key(0), model, rows.data, rows.condition, _DRAWS)

    with ThreadPoolExecutor(1) as pool:
        if _can_check(model, training):
            pool.submit(rehearse)  # The check itself will raise any error.
        yield


def _can_check(model: Any, rows: Rows) -> bool:
    return isinstance(model, Distribution) and not model.batch_shape and rows.data.ndim <= 2


def _unweighted(rows: Rows, most: int, rng: np.random.Generator) -> Rows:
    """Rows that are kept in proportion to their weights stand for the weighted data."""
    weights = np.asarray(rows.weights)
    kept = np.flatnonzero(rng.uniform(size=rows.size) * weights.max() < weights)
    return rows.take(rng.permutation(kept)[:most])


def _too_smooth(key: jax.Array, model: Distribution, training: Rows, held_out: Rows) -> list[str]:
    """A blur around a thin shape can be calibrated in every column."""

    def joined(rows: Rows) -> np.ndarray:
        return np.hstack([x.reshape(rows.size, -1) for x in rows[:2] if x is not None])

    if joined(held_out).shape[1] > _MOST_COLUMNS:
        return []
    # A row's own repeats are no sign of detail that the model could learn.
    firsts = np.unique(np.vstack([joined(training), joined(held_out)]), True, axis=0)[1]
    points = joined(held_out)[firsts[firsts >= training.size] - training.size]
    training = training.take(firsts[firsts < training.size])
    if min(training.size, len(points)) < _FEWEST_ROWS:
        return []
    drawn = draws_beside(key, model, training.data, training.condition, _DRAWS)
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
