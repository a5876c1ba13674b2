"""What a maximum-likelihood fit reports: standard errors, and the likelihood's height."""

import functools
import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bijectors.parameters import parameters, with_values
from distributions.fitting.curvature import Curvature
from distributions.fitting.job import Job
from distributions.fitting.objective import Coordinates
from distributions.fitting.plan import Plan, Values
from distributions.fitting.smoothing import Smoothing
from distributions.fitting.surface import Surface
from distributions.stats.rows import Rows
from distributions.trainable import Estimate, Trainable, named, priors_of
from distributions.training.checkpoint import digest
from distributions.training.devices import outside_any_mesh

_MOST_COPIED = 2**23  # Numbers.


def estimates_of(model: Trainable, values: Values) -> dict[str, Estimate]:
    """What a model and its parts report, by name, if its parameters have these values."""
    if (own := model._estimates(values)) is not None:
        return own
    found, parts = {}, {part.prefix: part.model for part in model._parts()}
    for path, _, spec in parameters(model):
        if (at := next(filter(path.startswith, parts), None)) is None:
            found[path] = Estimate(values[path], spec.constraint)
        elif not any(name.startswith(at) for name in found):
            inner = {p.removeprefix(at): x for p, x in values.items() if p.startswith(at)}
            found |= {at + name: x for name, x in estimates_of(parts[at], inner).items()}
    return found


class Information:
    """The curvature at a fit's end, which is computed when it is asked for.

    Until then it keeps the rows. It drops them once it has the curvature, which it gets before it
    is pickled, and at once if there are other processes to wait for.

    Attributes:
        weight: The number of rows, or their total weight.
        shift: That of the `Smoothing`, if there is one.
        features: The names of the condition's columns, if they have any.
    """

    def __init__(
        self, job: Job, plan: Plan, values: Values, smoothing: Smoothing | None, dtype: np.dtype
    ) -> None:
        self.weight, self.features = job.weight, job.features
        self._freedom = smoothing.freedom if smoothing else {}
        self.shift = smoothing.shift if smoothing else np.zeros(())
        plan = replace(plan, priors=smoothing.priors) if smoothing else plan
        self._model, self._values, self._names = job.model, plan.start | values, job.paths
        self._coordinates = Coordinates(job, replace(plan, start=self._values), dtype)
        self._raw, rows = self._coordinates.raw(self._values), job.source.rows
        # The user may change the rows. Too many to copy are only watched.
        copied = rows.size <= rows.rows_in(_MOST_COPIED)
        self._pending: Any = (
            jax.tree.map(np.array, rows) if copied else rows,
            None if copied else _digest(rows),
            plan.cleaning,
            job.devices,
        )
        if job.devices.processes > 1:
            self._settle()

    @property
    def size(self) -> float:
        """How many numbers were fitted. Those with priors count in part."""
        return float(sum(np.sum(self._freedom.get(path, x.size)) for path, x in self._raw.items()))

    def freedom(self) -> dict[str, dict[str, float]]:
        """For each parameter with penalised terms, the effective size of each that is in use."""
        found: dict[str, dict[str, float]] = {}
        priors = priors_of(with_values(self._model, self._values))
        for path in filter(self._freedom.__contains__, priors):
            for (name, columns), shares in zip(
                priors[path].terms, self._freedom[path], strict=True
            ):
                words = named(columns, self.features)
                term = " x ".join(
                    map(str, words if self.features else (f"condition[{i}]" for i in words))
                )
                if (own := found.setdefault(name, {})).get(term) or np.any(shares):
                    own[term] = own.get(term, 0.0) + float(np.sum(shares))
        return found

    @functools.cached_property
    def log_likelihood(self) -> float:
        """`Σ w log p` in the data's units."""
        with outside_any_mesh():
            surface, rows = self._surface()
            log_det = surface.devices.total(self._coordinates.total_log_det(rows))
            return float(-self.weight * surface.unpenalised(surface.flatten(self._raw)) - log_det)

    @functools.cached_property
    def _curvature(self) -> Curvature:
        with outside_any_mesh():
            surface = self._surface()[0]
            return Curvature.at(
                surface, surface.flatten(self._raw), self.weight, bool(self._freedom)
            )

    def _settle(self) -> None:
        _ = self.log_likelihood, self._curvature
        self._pending = None

    def curvature(self) -> Curvature:
        """The information for the raw parameters, in the order of their sorted paths."""
        self._settle()
        return self._curvature

    def values_after(self, moves: np.ndarray) -> Values:
        """The parameters by the user's paths, after each row of moves of the raw ones."""
        raw, first = {}, 0
        for path in sorted(self._raw):
            own, first = moves[:, first : first + (x := self._raw[path]).size], first + x.size
            raw[path] = (x + own.reshape(len(moves), *x.shape)).astype(x.dtype)
        return {self._names[path]: x for path, x in self._coordinates.values(raw).items()}

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return vars(self)

    def _surface(self) -> tuple[Surface, Rows]:
        rows, expected, cleaning, devices = self._pending
        if expected is not None and _digest(rows) != expected:
            raise ValueError(
                "The data has changed since the fit, and was too large to copy. Fit again, and "
                "ask for standard errors or the likelihood before you change it."
            )
        rows, coordinates = cleaning(rows, 0), self._coordinates
        encoded = coordinates.encode(rows, 1 / self.weight)
        return Surface(coordinates.objective, self._raw, encoded, devices, 0), rows

    def estimates(self, values: Values | None = None) -> dict[str, Estimate]:
        """What the model reports, by the names that the user knows."""
        found = estimates_of(self._model, self._values | (values or {}))
        kept = (name for name in found if name in self._names or name not in self._values)
        return {self._names.get(name, name): found[name] for name in kept}

    def standard_errors(self) -> dict[str, np.ndarray]:
        """`√diag(J H⁻¹ Jᵀ)`: `H` is the information for the raw parameters, `J` their Jacobian.

        At a maximum this is the inverse information for the natural parameters, and it also holds
        where those are tied together, as on a simplex.
        """
        curvature = self.curvature()
        errors = {name: curvature.errors(x) for name, x in self._jacobians(curvature.used).items()}
        if undetermined := [path for path, error in errors.items() if np.isnan(error).any()]:
            warnings.warn(
                f"standard_errors: the likelihood has no curvature that determines {undetermined}, "
                "so their errors are NaN. Freeze redundant parameters, and check that the fit "
                "converged.",
                stacklevel=3,
            )
        return errors

    def _jacobians(self, used: np.ndarray) -> dict[str, np.ndarray]:
        """The derivatives of each fitted estimate by the used raw numbers, along a last axis."""
        columns, wanted = [], iter(used)
        for path in sorted(self._raw):
            for index in np.ndindex((array := self._raw[path]).shape):
                if not next(wanted):
                    continue
                step = np.zeros_like(array)
                step[index] = np.finfo(array.dtype).eps ** (1 / 3) * max(abs(array[index]), 1)
                if np.any(self._coordinates.scaling.get(path, (1, 0))[1]):
                    step[index] = 1  # A location acts linearly, and 1e9 would round a short step.
                ends = ({path: np.asarray(x)} for x in (array + step, array - step))
                ahead, behind = (self.estimates(self._coordinates.values(x)) for x in ends)
                width = 2 * float(step[index])
                columns.append({k: (ahead[k].value - behind[k].value) / width for k in ahead})
        stacked = {name: np.stack([column[name] for column in columns], -1) for name in columns[0]}
        return {name: x for name, x in stacked.items() if x.any() or name in self._names.values()}


def _digest(rows: Rows) -> bytes:
    return digest(x for _, chunk in rows.chunks() for x in chunk).tobytes()
