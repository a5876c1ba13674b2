"""What the user must be told of a trained model, besides how its training ended."""

import numpy as np
from scipy import stats

from bijectors.constraints import nonzero, positive
from bijectors.parameters import parameters, values_of, with_values
from distributions.columns import covariates_of
from distributions.data.checks import Labels
from distributions.data.wording import plural
from distributions.fitting.job import Job
from distributions.fitting.plan import Plan, Values
from distributions.stats.grids import center_and_scale, find_grid, point_masses
from distributions.stats.outliers import FEW_OUTLIERS
from distributions.stats.summary import DataSummary
from distributions.trainable import Trainable
from distributions.training.devices import to_host

_LEAST_POINT_MASS = 0.01


def beyond_floats(job: Job, values: Values) -> str | None:
    """The user's name for a parameter that overflows or underflows in the model's dtype."""
    floats = np.finfo(job.model_dtype)
    for path, _, spec in parameters(job.model):
        least = floats.tiny if spec.constraint in (positive, nonzero) else 0
        size = np.abs(values.get(path, 1.0))
        if not ((size >= least) & (size <= floats.max)).all():
            return job.paths[path]
    return None


def invalid(job: Job, plan: Plan, values: Values) -> list[str]:
    """Why the model with these parameters cannot be returned, if it cannot."""
    if path := beyond_floats(job, values):
        return [f"{job.model_dtype} cannot hold {path!r}, so the model is returned unfitted."]
    fitted = plan.model(job, values)
    if not (refusal := _refusal(fitted)):
        return []
    given = values_of(job.model)
    culprits = [p for p in plan.free if not _refusal(with_values(fitted, {p: given[p]}))]
    advice = f"Pass freeze={culprits[0]!r}." if culprits else "Freeze the parameters at fault."
    return [
        "the best parameters make a model that its constructor refuses, so the model is "
        f"returned unfitted. {advice} The cause: {refusal}"
    ]


def _refusal(model: Trainable) -> str | None:
    try:
        to_host(model)._validate_tree()
    except ValueError as error:
        return str(error)
    return None


def degenerate(summary: DataSummary, labels: Labels) -> list[str]:
    """A warning for data that lies on points or in a plane.

    A flexible density has no limit there, but early stopping hides that from the fit itself.
    """
    data = summary.data[summary.weights > 0]
    if data.ndim > 2:
        return []
    columns, cause = data.reshape(len(data), -1), "the likelihood has no maximum, as"
    for index, column in enumerate(columns.T):
        values, counts = np.unique(column, return_counts=True)
        if counts.max() < max(_LEAST_POINT_MASS * len(column), 5):
            continue
        name = labels.column([index] if data.ndim == 2 else []) or "the data"
        grid = find_grid(column, center_and_scale(column)[1], 1e-7)
        if len(masses := point_masses(values, counts, grid)) or len(values) <= 10:
            most = np.argmax(counts * (np.isin(values, masses) | (not len(masses))))
            return [
                f"{cause} {name} has a point mass: {counts[most] / len(column):.0%} of its values "
                f"are {values[most]:g}. Use fit_density, which gives such values a probability."
            ]
    count, given = columns.shape[1], summary.condition
    if given is not None and given.ndim <= 2:
        columns = np.column_stack([columns, given[summary.weights > 0]])
    if not 1 < columns.shape[1] < len(data) / 2:
        return []
    # An outlier would make all the other rows look alike, so each counts the same.
    robust = DataSummary(columns, summary.weights[summary.weights > 0], rule="median")
    center = robust.location(np.zeros(columns.shape[1]))
    z = np.diff((columns - center) / robust.spread(center, center.shape), axis=0)
    own, others = np.hsplit(z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1), [count])
    rest = own - others @ np.linalg.lstsq(others, own)[0]
    variances, axes = np.linalg.eigh(rest.T @ rest)
    if variances[0] > 1e-12 * np.square(own).sum():
        return []
    involved = [labels.column([i]) for i in np.flatnonzero(abs(axes[:, 0]) > 1e-3)[:6]]
    involved += ["the condition"] * bool(np.square(own @ axes[:, 0]).sum() > 1e-6)
    between = " and ".join(name or "the data" for name in involved)
    return [f"{cause} there is an exact linear relation between {between}. Leave one of them out."]


def left_out(job: Job, plan: Plan, numbers: np.ndarray) -> list[str]:
    """A warning if the outliers, the rows with these numbers, are more than a few glitches."""
    rows, cleaning = job.source.rows, plan.cleaning
    if not len(numbers):
        return []
    wild = rows.take(numbers)
    weights = np.ones(wild.size) if wild.weights is None else wild.weights
    parts = wild[:2], (cleaning.limits, cleaning.condition_limits), job.source.labels
    for part, limits, labels, whole in zip(*parts, ("the data", "the condition"), strict=True):
        if part is None or limits is None:
            continue
        values, limits = part.reshape(wild.size, -1), limits.reshape(2, -1)
        beyond = np.stack([values < limits[0], values > limits[1]], 1)
        counts = np.tensordot(weights * rows.size / rows.total_weight(), beyond, 1)
        side, column = np.unravel_index(counts.argmax(), counts.shape)
        if counts.max() < FEW_OUTLIERS + 0.5:
            continue
        first = beyond[:, side, column].argmax()
        name = labels.column([int(column)] if part.ndim == 2 else [])
        name = f"{name} of {whole}" if name and part is wild.condition else name or whole
        return [
            f"rows that lie far beyond all the others were left out, such as row {numbers[first]}, "
            f"where {name} is {values[first, column]:g}. result.outliers lists all {len(numbers)}. "
            "Drop them if they are glitches. If they are real, use fit_density."
        ]
    return []


def without_events(job: Job, chance: float = np.inf) -> str | None:
    """Words on a group whose rows are all censored on one side, if that is under this `chance`."""
    rows = job.source.rows
    if rows.bounds is None or rows.condition is None or rows.condition.ndim != 2:
        return None
    counted = np.ones(rows.size, bool) if rows.weights is None else rows.weights > 0
    known = np.isfinite(rows.bounds[counted][..., :2]).reshape(counted.sum(), -1, 2).any(1)
    covariates, found = covariates_of(job.model), []
    names = job.features or range(rows.condition.shape[1])
    for name, column in zip(names, rows.condition[counted].T, strict=True):
        factor = covariates and covariates.factor(name)
        values = np.unique(column)[: None if factor else 3].tolist()
        values = sorted({x for own in job.devices.of_each(values) for x in own})
        if not (len(values) == 2 or (factor and len(values) > 2)):
            continue
        groups = np.searchsorted(values, column)
        tallies = [np.bincount(groups, x, len(values)) for x in (None, *known.T)]
        sizes, *sides = np.asarray(job.devices.total(np.array(tallies, float)))
        for side, events in zip(("left", "right"), sides, strict=True):
            for i in np.flatnonzero(events == 0):
                odds = len(values) * (1 - events.sum() / sizes.sum()) ** sizes[i]
                level = repr(factor.level(values[i])) if factor else f"{values[i]:g}"
                where = f"{plural(int(sizes[i]), 'row')} where column {name!r} is {level}"
                found.append((odds, f"all {where} are {side}-censored"))
    if not found or min(found)[0] >= chance:
        return None
    return (
        f"{min(found)[1]}, so that group has no events and the data only bounds its effect. Merge "
        "it with another, or leave it out."
    )


def unread(job: Job) -> list[str]:
    """A warning if an iterator was left before its end, and its rows were still changing."""
    rows = job.source.rows
    if job.source.steps_read is None:
        return []
    first, last = (rows.take(np.linspace(*ends, 2000).astype(int)) for ends in _ends(rows.size))
    columns = [x.data.reshape(x.size, -1)[:, :100] for x in (first, last)]
    test = stats.ks_2samp(*columns, method="asymp")
    if not (test.pvalue < 1e-12).any():
        return []
    return [
        f"the iterator had not ended after {sum(job.source.batch_sizes):,} rows, and its later "
        "rows differ from its first. Pass a larger steps=, or a loader that has a length."
    ]


def _ends(size: int) -> list[tuple[int, int]]:
    return [(0, size // 4), (size - 1 - size // 4, size - 1)]
