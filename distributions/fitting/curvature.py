"""The curvature of the loss at a fit's end, and the directions that it determines."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from distributions.fitting.objective import computing_in
from distributions.fitting.surface import Surface, chunk_loss
from distributions.numerics.compiling import quick_jit
from distributions.training.devices import to_host

# Differences of the gradient need no further program. They are used if two step sizes agree, which
# they do not at a kink, and if no parameters are so dependent that the errors would be magnified.
_AGREEMENT = 2e-3
_LEAST_EIGENVALUE = 2e-3
_MOST_DIFFERENCED = 200  # Numbers. With more, four gradients for each cost more than compiling.
_MOST_FOR_SKEW = 500  # Gradients of a chunk. Data of many chunks leaves little skew.
_MOST_SKEW = 1.5  # Beyond this, a cubic would turn back within two standard errors.
_NUDGE = 0.05  # In standard errors.
_NEARLY_FLAT = 1e-4
_WIDE = 10.0  # A standard error in raw units, in which a parameter's own size is about 1.


class Curvature(NamedTuple):
    """The information for the raw parameters that were fitted, by its axes.

    Attributes:
        used: Which of the raw numbers those are.
        sizes: The roots of its diagonal. In these units a small eigenvalue means dependence.
        eigenvalues: Those in these units, and so are `vectors`.
        determined: For each, whether the likelihood is curved along it.
        skew: The loss's third derivatives along the rows of `root`, if they were cheap to get.
    """

    used: np.ndarray
    sizes: np.ndarray
    eigenvalues: np.ndarray
    vectors: np.ndarray
    determined: np.ndarray
    skew: np.ndarray | None = None

    @classmethod
    def at(cls, surface: Surface, point: np.ndarray, weight: float, smoothed: bool) -> "Curvature":
        """The observed information of rows of this total weight, with that of the priors."""
        priors = {path: np.zeros(np.shape(x)) for path, x in surface.like.items()}
        priors |= {
            path: priors[path] + x[1] for path, x in to_host(surface.objective.priors).items()
        }
        precisions = surface.flatten(priors)
        used = np.isfinite(precisions)
        hessian = _by_differences(surface, point, used)
        hessian = _exact(surface, point, used) if hessian is None else hessian
        found = cls._of(weight * hessian, used, surface, point, weight)
        if smoothed and not found.determined.all():
            # Such a fit ends beside the maximum, where few rows can make the Hessian indefinite.
            squares = weight * surface.information(point[None], used) + np.diag(precisions)
            return cls._of(squares[np.ix_(used, used)], used, surface, point, None)
        if smoothed or not found.determined.all() or surface.dtype.itemsize < 8:
            return found
        return found._replace(skew=_third_derivatives(surface, point, found.root(), weight))

    @classmethod
    def _of(
        cls,
        information: np.ndarray,
        used: np.ndarray,
        surface: Surface,
        point: np.ndarray,
        weight: float | None,
    ) -> "Curvature":
        """With `weight`, doubtful axes are tried, as a bent ridge can look slightly curved."""

        def holds(move: np.ndarray) -> bool:
            """Whether the loss rises over this standard error about as the information says."""
            step = np.zeros(len(point))
            step[used] = move / 2
            behind, here, ahead = (surface(point + x * step)[0] for x in (-1, 0, 1))
            return weight is None or 0.1 < 4 * weight * (behind + ahead - 2 * here) < 10

        # A number that has run off would take the others with it into the axes.
        diagonal, curved = np.diag(information), np.ones(len(information))
        for i in np.flatnonzero((diagonal > 0) & (diagonal < _WIDE**-2)):
            curved[i] = holds((np.arange(len(curved)) == i) / np.sqrt(diagonal[i]))
        sizes, eigenvalues, vectors = _scaled_eigen(information * np.outer(curved, curved))
        determined = eigenvalues > max(100 * np.finfo(surface.dtype).eps, 1e-11)
        for i in np.flatnonzero(determined):
            move = vectors[:, i] / sizes / np.sqrt(eigenvalues[i])
            if eigenvalues[i] < _NEARLY_FLAT or np.abs(move).max() > _WIDE:
                determined[i] = holds(move)
        return cls(used, sizes, eigenvalues, vectors, determined)

    def errors(self, jacobian: np.ndarray) -> np.ndarray:
        """Those of estimates with these derivatives by the used numbers: NaN if not determined."""
        loads, determined = ((jacobian / self.sizes) @ self.vectors) ** 2, self.determined
        variance = (loads[..., determined] / self.eigenvalues[determined]).sum(-1)
        loose = loads[..., ~determined].sum(-1) > 1e-4 * loads.sum(-1)
        return np.where(loose, np.nan, np.sqrt(variance))

    def root(self) -> np.ndarray:
        """`R` for which `z @ R` has the raw numbers' covariance, for a standard normal `z`."""
        vectors, root = (
            self.vectors[:, self.determined],
            np.zeros((len(self.sizes), len(self.used))),
        )
        root[:, self.used] = (
            vectors / np.sqrt(self.eigenvalues[self.determined]) @ vectors.T / self.sizes
        )
        return root

    def moves(self, normal: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Standard normal rows as moves of the raw numbers, over which the loss rises by `z² / 2`.

        With the skew that holds to third order, as it does for a profile likelihood's interval.
        """
        if self.skew is not None:
            normal = normal - np.einsum("ijk,ni,nj->nk", self.skew, normal, normal) / 6
        return normal @ root

    def ridges(self) -> np.ndarray:
        """A row of length 1 for each direction of the raw numbers that is not determined."""
        ridges = np.zeros((np.count_nonzero(~self.determined), len(self.used)))
        ridges[:, self.used] = self.vectors[:, ~self.determined].T / self.sizes
        return ridges / np.linalg.norm(ridges, axis=1, keepdims=True)


def _by_differences(surface: Surface, point: np.ndarray, used: np.ndarray) -> np.ndarray | None:
    """Extrapolated central differences of the gradient, or None if they cannot be trusted."""
    if (count := np.count_nonzero(used)) > _MOST_DIFFERENCED:
        return None
    size = 0.02 if surface.dtype.itemsize < 8 else 0.002
    near, far = np.empty((2, count, count))
    with np.errstate(all="ignore"):
        lengths = size * surface.step_lengths(point)
        for row, i in enumerate(np.flatnonzero(used)):
            for result, step in ((near, lengths[i]), (far, 2 * lengths[i])):
                ends = point + np.outer([step, -step], np.arange(len(point)) == i)
                ahead, behind = ends.astype(surface.dtype).astype(np.float64)
                change = surface(ahead)[1] - surface(behind)[1]
                result[row] = change[used] / (ahead[i] - behind[i])
        hessian = (4 * (near + near.T) - far - far.T) / 6
        sizes, eigenvalues, _ = _scaled_eigen(hessian)
        doubt = np.abs(near - far) / np.outer(sizes, sizes)
    return hessian if doubt.max() < _AGREEMENT and eigenvalues[0] > _LEAST_EIGENVALUE else None


def _exact(surface: Surface, point: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The Hessian by automatic differentiation."""
    places, total = np.flatnonzero(used), np.zeros(())
    fixed = places, point.astype(surface.dtype), surface.like, surface.objective
    for chunk in zip(surface.chunks, surface.marks, strict=True):
        with computing_in(surface.dtype):
            total = total + to_host(_hessian(*fixed, *chunk)).astype(np.float64)
    return total[:, used]


def _third_derivatives(
    surface: Surface, point: np.ndarray, axes: np.ndarray, weight: float
) -> np.ndarray | None:
    """Those of the summed loss along these axes, from second differences of its gradient."""
    if len(axes) ** 2 * len(surface.chunks) > _MOST_FOR_SKEW:
        return None
    slopes, third = surface(point)[1], np.zeros((len(axes),) * 3)

    def along(axis: np.ndarray) -> np.ndarray:
        bend = surface(point + _NUDGE * axis)[1] + surface(point - _NUDGE * axis)[1] - 2 * slopes
        return weight * axes @ bend / _NUDGE**2

    for i, axis in enumerate(axes):
        third[i, i] = along(axis)
        for j in range(i):
            third[i, j] = third[j, i] = (along(axis + axes[j]) - third[i, i] - third[j, j]) / 2
    if not np.isfinite(third).all():
        return None
    return third / max(np.abs(third).max() / _MOST_SKEW, 1)


def _scaled_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    curved = np.diag(matrix) > 0
    sizes = np.sqrt(np.where(curved, np.diag(matrix), 1.0))
    return sizes, *np.linalg.eigh(matrix * np.outer(curved / sizes, curved / sizes))


@quick_jit
def _hessian(places: Array, point: Array, *rest: Any) -> Array:
    product = jax.linearize(jax.grad(lambda x: chunk_loss(x, *rest)), point)[1]
    # One row at a time, so that memory stays that of a gradient.
    return jax.lax.map(lambda i: product(jax.nn.one_hot(i, len(point), dtype=point.dtype)), places)
