"""What a maximum-likelihood fit reports: standard errors, and the likelihood's height."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.parameters import values_of
from distributions.fitting.objective import Encoder, Objective, Raw
from distributions.fitting.problem import Problem
from distributions.fitting.surface import Surface, chunk_loss
from distributions.fitting.units import Units
from distributions.stats.rows import Rows
from distributions.trainable import Estimate, Trainable
from distributions.training.checkpoint import digest
from distributions.training.compiling import quick_jit
from distributions.training.devices import Devices, to_host

# Differences of the gradient need no further program. They are used if two step sizes agree, which
# they do not at a kink, and if no parameters are so dependent that the errors would be magnified.
_AGREEMENT = 2e-3
_LEAST_EIGENVALUE = 2e-3
_MOST_COPIED = 2**23  # Numbers.
_NUDGE = 1e-3  # In raw units, for the derivatives of what a model reports.


class _Snapshot:
    """Rows as they were, since the user may change them. Too many to copy are only watched."""

    def __init__(self, rows: Rows, encoder: Encoder, factor: float) -> None:
        copied = rows.size <= rows.rows_in(_MOST_COPIED)
        self._rows = jax.tree.map(np.array, rows) if copied else rows
        self._encoder, self._factor = encoder, factor
        self._expected = None if copied else self._digest()

    def __call__(self) -> Rows:
        if self._expected is not None and self._digest() != self._expected:
            raise ValueError(
                "The data has changed since the fit, and was too large to copy. Fit again, and "
                "ask for standard errors or the likelihood before you change it."
            )
        return self._encoder(self._rows, self._factor)

    def _digest(self) -> bytes:
        return digest(x for _, chunk in self._rows.chunks() for x in chunk).tobytes()


@dataclass(frozen=True)
class Information:
    """What the curvature at a fit's end is computed from, when it is asked for.

    Attributes:
        objective: The loss.
        raw: The free parameters at the end of the fit.
        rows: Gives the encoded data, whose weights sum to 1.
        weight: What they summed to before.
        units: Those of the parameters.
        devices: Those of the fit.
        names: For each free parameter, its path in the user's model.
        model: The fitted model.
        offset: What the mean loss gains in the data's units.
        freedom: The effective size of each parameter that has priors.
        features: The names of the condition's columns, if they have any.
    """

    objective: Objective
    raw: Raw
    rows: Callable[[], Rows]
    weight: float
    units: Units
    devices: Devices
    names: dict[str, str]
    model: Trainable
    offset: float
    freedom: dict[str, float]
    features: Sequence[Any] | None

    @classmethod
    def of(
        cls, problem: Problem, model: Trainable, raw: Raw, names: dict[str, str]
    ) -> "Information":
        """The end of a fit."""
        rows, encoder = problem.source.rows, problem.encoder
        return cls(
            problem.objective,
            to_host(raw),
            _Snapshot(rows, encoder, 1 / problem.weight),
            problem.weight,
            problem.units,
            encoder.devices,
            names,
            model,
            problem.loss_offset(rows),
            problem.freedom,
            problem.source.features,
        )

    @property
    def size(self) -> float:
        """How many numbers were fitted. Those with priors count in part."""
        return sum(self.freedom.get(path, array.size) for path, array in self.raw.items())

    def log_likelihood(self) -> float:
        """`Σ w log p` in the data's units."""
        with jax.set_mesh(None):
            surface = self._surface()
            return -self.weight * (surface.unpenalised(surface.flatten(self.raw)) + self.offset)

    def estimates(self) -> dict[str, Estimate]:
        """What the model reports, by the names that the user knows."""
        found = self.model._fit_estimates(values := values_of(self.model))
        kept = (name for name in found if name in self.names or name not in values)
        return {self.names.get(name, name): found[name] for name in kept}

    def standard_errors(self) -> dict[str, np.ndarray]:
        """`√diag(J H⁻¹ Jᵀ)`: `H` is the information for the raw parameters, `J` their Jacobian.

        At a maximum this is the inverse information for the natural parameters, and it also holds
        where those are tied together, as on a simplex.
        """
        with jax.set_mesh(None):
            surface = self._surface()
            point = surface.flatten(self.raw)
            hessian = hessian_by_differences(surface, point)
            hessian = exact_hessian(surface, point) if hessian is None else hessian
            jacobians = self._jacobians(surface, point)

        sizes, eigenvalues, vectors = _scaled_eigen(self.weight * hessian)
        determined = eigenvalues > 100 * np.finfo(surface.dtype).eps
        errors = {}
        for name, jacobian in jacobians.items():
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

    def _surface(self) -> Surface:
        return Surface(self.objective, self.raw, self.rows(), self.devices, np.zeros(2, np.uint32))

    def _jacobians(self, surface: Surface, point: np.ndarray) -> dict[str, np.ndarray]:
        """The derivatives of each fitted estimate by the raw parameters, along a last axis."""
        raw, columns = surface.unflatten(point.astype(surface.dtype)), []
        for direction in np.eye(len(point), dtype=surface.dtype):
            change = _tangent(self.objective.build, raw, surface.unflatten(direction))
            columns.append(self._changes(values_of(change)))
        stacked = {name: np.stack([column[name] for column in columns], -1) for name in columns[0]}
        return {name: x for name, x in stacked.items() if x.any() or name in self.names.values()}

    def _changes(self, standard: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """How the estimates change, to first order, with these changes of the parameters."""
        values = values_of(self.model)
        changes = {path: standard[path] * self.units.factor(path) for path in self.names}
        ahead, behind = (
            self.model._fit_estimates(values | {p: values[p] + h * x for p, x in changes.items()})
            for h in (_NUDGE, -_NUDGE)
        )
        found = {}
        for name in ahead:
            if name in changes:
                found[self.names[name]] = changes[name]
            elif name not in values:
                found[name] = (ahead[name].value - behind[name].value) / (2 * _NUDGE)
        return found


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
    parts = (_hessian(*fixed, *chunk) for chunk in zip(surface.chunks, surface.marks, strict=True))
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


@quick_jit
def _tangent(build: Any, raw: Raw, direction: Raw) -> Any:
    return jax.jvp(build, (raw,), (direction,))[1]
