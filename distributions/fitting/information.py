"""What a maximum-likelihood fit reports: standard errors, and the likelihood's height."""

import functools
import warnings
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.parameters import parameters
from distributions.fitting.job import Job
from distributions.fitting.objective import Coordinates, computing_in
from distributions.fitting.plan import Plan, Values
from distributions.fitting.surface import Surface, chunk_loss
from distributions.numerics.compiling import quick_jit
from distributions.stats.rows import Rows
from distributions.trainable import Estimate, Trainable
from distributions.training.checkpoint import digest
from distributions.training.devices import to_host

# Differences of the gradient need no further program. They are used if two step sizes agree, which
# they do not at a kink, and if no parameters are so dependent that the errors would be magnified.
_AGREEMENT = 2e-3
_LEAST_EIGENVALUE = 2e-3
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
        freedom: The effective size of each parameter whose prior was chosen.
        features: The names of the condition's columns, if they have any.
    """

    def __init__(
        self, job: Job, plan: Plan, values: Values, freedom: dict[str, float], dtype: np.dtype
    ) -> None:
        self.weight, self.freedom, self.features = job.weight, freedom, job.source.labels[1].columns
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
        return sum(self.freedom.get(path, array.size) for path, array in self._raw.items())

    @functools.cached_property
    def log_likelihood(self) -> float:
        """`Σ w log p` in the data's units."""
        with jax.set_mesh(None):
            surface, rows = self._surface()
            log_det = surface.devices.total(self._coordinates.total_log_det(rows))
            return float(-self.weight * surface.unpenalised(surface.flatten(self._raw)) - log_det)

    @functools.cached_property
    def _hessian(self) -> np.ndarray:
        with jax.set_mesh(None):
            surface = self._surface()[0]
            hessian = hessian_by_differences(surface, point := surface.flatten(self._raw))
            return exact_hessian(surface, point) if hessian is None else hessian

    def _settle(self) -> None:
        _ = self.log_likelihood, self._hessian
        self._pending = None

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
        self._settle()
        sizes, eigenvalues, vectors = _scaled_eigen(self.weight * self._hessian)
        determined = eigenvalues > max(100 * np.finfo(self._coordinates.dtype).eps, 1e-11)
        errors = {}
        for name, jacobian in self._jacobians().items():
            loads = (jacobian / sizes) @ vectors
            variance = (loads[..., determined] ** 2 / eigenvalues[determined]).sum(-1)
            loose = (loads[..., ~determined] ** 2).sum(-1) > 1e-4 * (loads**2).sum(-1)
            errors[name] = np.where(loose, np.nan, np.sqrt(variance))
        if undetermined := [path for path, error in errors.items() if np.isnan(error).any()]:
            warnings.warn(
                f"standard_errors: the likelihood has no curvature that determines {undetermined}, "
                "so their errors are NaN. Freeze redundant parameters, and check that the fit "
                "converged.",
                stacklevel=3,
            )
        return errors

    def _jacobians(self) -> dict[str, np.ndarray]:
        """The derivatives of each fitted estimate by the raw parameters, along a last axis."""
        columns = []
        for path in sorted(self._raw):
            for index in np.ndindex((array := self._raw[path]).shape):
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


def hessian_by_differences(surface: Surface, point: np.ndarray) -> np.ndarray | None:
    """Extrapolated central differences of the gradient, or None if they cannot be trusted."""
    size = 0.02 if surface.dtype.itemsize < 8 else 0.002
    near, far = np.empty((2, len(point), len(point)))
    with np.errstate(all="ignore"):
        for i, length in enumerate(size * surface.step_lengths(point)):
            for result, step in ((near, length), (far, 2 * length)):
                ends = point + np.outer([step, -step], np.arange(len(point)) == i)
                ahead, behind = ends.astype(surface.dtype).astype(np.float64)
                result[i] = (surface(ahead)[1] - surface(behind)[1]) / (ahead[i] - behind[i])
        hessian = (4 * (near + near.T) - far - far.T) / 6
        sizes, eigenvalues, _ = _scaled_eigen(hessian)
        doubt = np.abs(near - far) / np.outer(sizes, sizes)
    return hessian if doubt.max() < _AGREEMENT and eigenvalues[0] > _LEAST_EIGENVALUE else None


def exact_hessian(surface: Surface, point: np.ndarray) -> np.ndarray:
    """The Hessian by automatic differentiation."""
    fixed = point.astype(surface.dtype), surface.like, surface.objective
    with computing_in(surface.dtype):
        parts = [_hessian(*fixed, *x) for x in zip(surface.chunks, surface.marks, strict=True)]
    return sum((to_host(part).astype(np.float64) for part in parts), np.zeros(()))


def _scaled_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With a unit diagonal, a small eigenvalue means dependence between parameters, not units."""
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    curved = np.diag(matrix) > 0
    sizes = np.sqrt(np.where(curved, np.diag(matrix), 1.0))
    return sizes, *np.linalg.eigh(matrix * np.outer(curved / sizes, curved / sizes))


@quick_jit
def _hessian(point: Array, *rest: Any) -> Array:
    gradient = jax.grad(lambda x: chunk_loss(x, *rest))
    # One column at a time, so that memory stays that of a gradient.
    directions = jnp.eye(len(point), dtype=point.dtype)
    return jax.lax.map(lambda v: jax.jvp(gradient, (point,), (v,))[1], directions)
