"""Standard errors from the observed information."""

import warnings
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.parameters import values_of
from distributions.data.rows import Rows
from distributions.fitting.objective import Objective, Raw
from distributions.fitting.surface import Surface, chunk_loss
from distributions.fitting.units import Units
from distributions.training.compiling import quick_jit
from distributions.training.devices import Devices, to_host

# Differences of the gradient need no further program. They are used if two step sizes agree, which
# they do not at a kink, and if no parameters are so dependent that the errors would be magnified.
_AGREEMENT = 2e-3
_LEAST_EIGENVALUE = 2e-3


@dataclass(frozen=True)
class Information:
    """What the curvature at a fit's end is computed from, when it is asked for.

    Attributes:
        objective: The loss.
        raw: The free parameters at the end of the fit.
        rows: An encoded copy of the data, whose weights sum to 1.
        weight: What they summed to before.
        units: Those of the parameters.
        devices: Those of the fit.
        names: For each free parameter, its path in the user's model.
    """

    objective: Objective
    raw: Raw
    rows: Rows
    weight: float
    units: Units
    devices: Devices
    names: dict[str, str]

    def standard_errors(self) -> dict[str, np.ndarray]:
        """`√diag(J H⁻¹ Jᵀ)`: `H` is the information for the raw parameters, `J` their Jacobian.

        At a maximum this is the inverse information for the natural parameters, and it also holds
        where those are tied together, as on a simplex.
        """
        with jax.set_mesh(None):
            seed = np.zeros(2, np.uint32)
            surface = Surface(self.objective, self.raw, self.rows, self.devices, seed)
            point = surface.flatten(self.raw)
            hessian = hessian_by_differences(surface, point)
            hessian = exact_hessian(surface, point) if hessian is None else hessian
            jacobians = self._jacobians(surface, point)

        sizes, eigenvalues, vectors = _scaled_eigen(self.weight * hessian)
        determined = eigenvalues > 100 * np.finfo(surface.dtype).eps
        errors = {}
        for path, name in self.names.items():
            loads = (jacobians[path] / sizes) @ vectors
            variance = (loads[..., determined] ** 2 / eigenvalues[determined]).sum(-1)
            loose = (loads[..., ~determined] ** 2).sum(-1) > 1e-4 * (loads**2).sum(-1)
            errors[name] = np.where(loose, np.nan, np.sqrt(variance)) * self.units.factor(path)
        if undetermined := [path for path, error in errors.items() if np.isnan(error).any()]:
            warnings.warn(
                f"standard_errors: the likelihood has no curvature that determines {undetermined}, "
                "so their errors are NaN. Freeze redundant parameters, and check that the fit "
                "converged.",
                stacklevel=3,
            )
        return errors

    def _jacobians(self, surface: Surface, point: np.ndarray) -> dict[str, np.ndarray]:
        """The derivatives of each natural parameter by the raw ones, along a last axis."""
        raw, columns = surface.unflatten(point.astype(surface.dtype)), []
        for direction in np.eye(len(point), dtype=surface.dtype):
            change = _tangent(self.objective.build, raw, surface.unflatten(direction))
            columns.append(values_of(change))
        return {path: np.stack([column[path] for column in columns], -1) for path in self.names}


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
