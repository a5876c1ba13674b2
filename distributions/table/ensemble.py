"""The model behind a table density: flows, Gaussians and a heavy-tailed floor, mixed."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bijectors import Sequential
from bijectors.core.arguments import check_size
from distributions.composite.independent import Independent
from distributions.composite.mixture import Mixture
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families import StandardNormal, StudentT
from distributions.fitting.result import FitResult
from distributions.table.clusters import Clusters
from distributions.table.columns import Modelled
from distributions.table.flow import Rows, train_flow
from distributions.table.marginals import fit_marginals, onto_supports
from distributions.table.regression import LeastSquares, Regression
from distributions.training.loop import ConvergenceWarning, Trained

# The share of a Student-t component. Its log-density falls only with the logarithm of the
# distance, so however far out a row lies, it costs tens of nats and not millions.
_FLOOR_WEIGHT = 1e-4
# The flows train on values clipped this many standard deviations out; the floor covers the rest.
_CLIP = 7.0
# More rows than these add time but no accuracy to the closed-form fits and to early stopping.
_SUMMARY_ROWS = 50_000
_VALIDATION_ROWS = 4096


@dataclass(frozen=True)
class Options:
    """The arguments of `fit_density` that set the size of the model and of the training."""

    members: int
    hidden: Sequence[int] | None
    steps: int
    progress: bool

    def __post_init__(self) -> None:
        check_size("fit_density", "members", self.members)
        check_size("fit_density", "steps", self.steps)


def fit_ensemble(
    rng: np.random.Generator,
    values: np.ndarray,
    condition: np.ndarray | None,
    columns: Sequence[Modelled],
    options: Options,
) -> FitResult:
    """Fit standardised, dequantised rows. The losses are in the table's own units."""
    rows, features = values.shape
    shuffle = rng.permutation(rows)
    values = values[shuffle]
    given = np.empty((rows, 0), values.dtype) if condition is None else condition[shuffle]

    supports = onto_supports(values[:_SUMMARY_ROWS], [column.edges for column in columns])
    free, support_log_det = map(np.asarray, supports.inverse_and_log_det(values, event_ndims=1))
    marginals = fit_marginals(free[:_SUMMARY_ROWS])
    normal, log_det = map(np.asarray, marginals.inverse_and_log_det(free, event_ndims=1))
    ordinary = (np.abs(normal) < _CLIP).all(1)
    normal = np.clip(normal, -_CLIP, _CLIP)
    log_units = sum(math.log(column.scale) for column in columns)
    offset = log_units - (support_log_det + log_det)[ordinary].mean()

    base = StandardNormal((features,))
    held_out = min(rows // (5 if rows < 500 else 10), _VALIDATION_ROWS)
    flows, records, contests = [], [], []
    for member in range(options.members):
        validation, training = np.split(np.roll(np.arange(rows), -member * held_out), [held_out])
        summary = training[:_SUMMARY_ROWS]
        start = LeastSquares.fit(normal[summary], given[summary], rng.permutation(features))
        layers, scores, record = train_flow(
            rng,
            _whitened(start, normal[training], given[training]),
            _whitened(start, normal[validation], given[validation]),
            options.hidden,
            options.steps,
            options.progress,
            f"flow {member + 1}/{options.members}",
        )
        flows.append(Transformed(base, Sequential([layers, Regression(*start)])))
        records.append((record, offset + start.log_det))
        summary = summary[ordinary[summary]]
        rivals = Clusters.fit(free[summary], given[summary])
        contest = [
            scores - start.log_det + log_det[validation],
            *rivals.log_probs(free[validation], given[validation]),
        ]
        contests.append(np.compress(ordinary[validation], contest, axis=1))
        if record.interrupted:
            break

    shares = _best_shares(np.concatenate(contests, axis=1)) * (1 - _FLOOR_WEIGHT)
    summary = np.flatnonzero(ordinary)[:_SUMMARY_ROWS]
    mixture = Mixture(
        [shares[0], shares[1:].sum(), _FLOOR_WEIGHT],
        [
            Transformed(Mixture(np.full(len(flows), 1 / len(flows)), flows), marginals),
            Clusters.fit(free[summary], given[summary]).blend(shares[1:]),
            Independent(StudentT(4.0, np.zeros(features), 1.0)),
        ],
    )
    return _result(Transformed(mixture, supports), records, options.steps)


def _whitened(start: LeastSquares, values: np.ndarray, given: np.ndarray) -> Rows:
    return start.whiten(values, given), given if given.shape[1] else None


def _best_shares(log_probs: np.ndarray) -> np.ndarray:
    """The best weights for models (first axis), from their log-densities at validation rows.

    The Gaussians matter in small tables, and where columns are tied by a nearly exact linear
    relation, which the separate transforms of the columns would bend.
    """
    odds = np.exp(np.maximum(log_probs - log_probs.max(0), -50))
    shares = np.full(len(odds), 1 / len(odds))
    for _ in range(100):  # Expectation-maximisation, with a hundredth of a row for each model.
        shares = shares * (odds / (shares @ odds)).sum(1) + 0.01
        shares /= shares.sum()
    return shares


def _result(model: Distribution, records: list[tuple[Trained, float]], steps: int) -> FitResult:
    """One record for the ensemble, with the flows' curves end to end."""
    runs = [run for run, _ in records]
    converged = all(run.converged for run in runs)
    if not converged and not runs[-1].interrupted:
        warnings.warn(
            f"The density was still improving after {steps:,} steps. Raise steps= to go on.",
            ConvergenceWarning,
            stacklevel=4,
        )
    starts = np.cumsum([0] + [len(run.losses) for run in runs[:-1]])
    return FitResult(
        model,
        np.concatenate([run.losses + offset for run, offset in records]),
        np.concatenate([run.validation_losses + offset for run, offset in records]),
        converged,
        validation_steps=np.concatenate(
            [run.validation_steps + start for run, start in zip(runs, starts, strict=True)]
        ),
        skipped_steps=sum(run.skipped_steps for run in runs),
    )
