"""Fitting parameters that have normal priors, whose variances are chosen from the data.

Optimising the parameters alternates with the update of Wood and Fasiolo (2017), "A generalized
Fellner-Schall method for smoothing parameter optimization", which climbs the marginal likelihood.
The information is the sum of the squares of the rows' gradients. That is never indefinite, holds
at a kink, and also gives L-BFGS coordinates in which it needs only a few steps.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distributions.fitting.objective import Objective
from distributions.fitting.surface import Surface
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import to_host
from distributions.training.loop import Trained, warn_interrupted

_MOST_ROUNDS = 40
_STEPS_PER_ROUND = 12
_UPDATES_PER_ROUND = 3
_LARGEST_CHANGE = 30.0  # Of a precision in one round, as the information is only local.
_SETTLED = 0.02  # A change in a prior's degrees of freedom that does not matter.


class Smoothed(NamedTuple):
    """The end of a fit, the objective with the chosen priors, and each parameter's freedom."""

    trained: Trained
    objective: Objective
    freedom: dict[str, float]


class _Whitened:
    """A surface in coordinates in which the curvature at `origin` is about the identity."""

    def __init__(self, surface: Surface, origin: np.ndarray, axes: np.ndarray) -> None:
        self.devices, self.dtype = surface.devices, surface.dtype
        self._surface, self._origin, self._axes = surface, origin, axes

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._surface(self.outer(point))
        return value, gradient @ self._axes

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        return np.ones_like(point)

    def outer(self, point: np.ndarray) -> np.ndarray:
        return self._origin + self._axes @ point


class Smoother:
    """The search for the parameters and for the precisions of their priors.

    Args:
        surface: The loss, whose objective is given the priors as they are chosen.
        priors: For some paths, a label for each number. Those with one label share a prior.
        start: Where the search begins.
    """

    def __init__(
        self, surface: Surface, priors: Mapping[str, np.ndarray], start: np.ndarray
    ) -> None:
        self._surface, self._objective, self._point = surface, surface.objective, start
        self._rows = 1 / float(to_host(surface.objective.penalty_weight))
        self._indices = surface.unflatten(np.arange(len(start)))
        self._paths, self._labels = list(priors), np.full(len(start), -1)
        for path, labels in priors.items():
            self._labels[self._indices[path]] = labels + self._labels.max() + 1
        self._shrunk = self._labels >= 0
        self._precisions = np.ones(self._labels.max() + 1)
        self._information = np.zeros((len(start),) * 2)
        self._losses: list[float] = []

    def run(self, first: Collection[str], steps: int, checkpoint: Checkpoint | None) -> Smoothed:
        """Fit the paths in `first`, lest a shape stand in for a trend, and then all of them."""
        everything, early = np.ones(len(self._point), bool), np.zeros(len(self._point), bool)
        for path in {*first}.intersection(self._indices):
            early[self._indices[path]] = True
        try:
            if early[self._shrunk].any() and not early.all():
                self._settle(early, early, steps, 10 * _SETTLED)
            else:
                early[:] = False
            self._settle(everything, ~early, steps, _SETTLED)
            trained = self._descend(everything, steps - len(self._losses), checkpoint)
        except KeyboardInterrupt as stop:
            if not isinstance(stop, _Warned):
                warn_interrupted("fit", len(self._losses))
            trained = Trained(
                self._point, np.zeros(0), np.zeros(0), np.zeros(0, int), False, 0, True
            )
        shares = self._shares(everything)
        freedom = {path: float(shares[index].sum()) for path, index in self._indices.items()}
        trained = trained._replace(params=self._point, losses=np.array(self._losses))
        return Smoothed(trained, self._with_priors(), {p: freedom[p] for p in self._paths})

    def _settle(self, free: np.ndarray, new: np.ndarray, steps: int, tolerance: float) -> None:
        """Alternate until the degrees of freedom stop changing. The `new` priors start strong."""
        self._information = self._surface.information(self._point)
        fresh = self._by_prior(new) > 0
        self._precisions[fresh] = self._by_prior(np.diag(self._information))[fresh] * self._rows
        self._precisions[self._precisions == 0] = 1.0
        before = np.inf
        for _ in range(_MOST_ROUNDS):
            if (left := steps - 1 - len(self._losses)) <= 0:
                return
            self._descend(free, min(_STEPS_PER_ROUND, left))
            self._information = self._surface.information(self._point)
            freedom = self._update(free)
            if (np.abs(freedom - before) < tolerance * (1 + freedom / 2)).all():
                return
            before = freedom

    def _descend(self, free: np.ndarray, steps: int, store: Checkpoint | None = None) -> Trained:
        self._surface.objective = self._surface.devices.replicate(self._with_priors())
        whitened = _Whitened(self._surface, self._point, self._root(free))
        trained = lbfgs.minimise(whitened, np.zeros(free.sum()), steps, checkpoint=store)
        self._point = whitened.outer(trained.params)
        self._losses += trained.losses.tolist()
        if trained.interrupted:
            raise _Warned
        return trained

    def _update(self, free: np.ndarray) -> np.ndarray:
        """Move each precision to freedom / Σ weight², and return the degrees of freedom."""
        size = self._by_prior(np.diag(self._information)) * self._rows
        active = (self._by_prior(free) > 0) & (size > 0)
        low = np.maximum(self._precisions / _LARGEST_CHANGE, 1e-12 * size)
        high = np.minimum(self._precisions * _LARGEST_CHANGE, 1e3 * size)
        pull = self._diagonal() * self._point  # The data's, which the priors balance here.
        for _ in range(_UPDATES_PER_ROUND):
            root, diagonal = self._root(free), self._diagonal()
            point = self._point + root @ (root.T @ (pull - diagonal * self._point))
            freedom = self._by_prior(free * (1 - diagonal * (root**2).sum(1)))
            wanted = freedom / np.maximum(self._by_prior(point**2), np.finfo(float).tiny ** 0.5)
            self._precisions = np.where(active, np.clip(wanted, low, high), self._precisions)
        return self._by_prior(self._shares(free))

    def _shares(self, free: np.ndarray) -> np.ndarray:
        """How much of each number the data decides, and not its prior."""
        return free * (1 - self._diagonal() * (self._root(free) ** 2).sum(1))

    def _root(self, free: np.ndarray) -> np.ndarray:
        """`R` for which `R Rᵀ` inverts the curvature of the mean loss in the free coordinates."""
        curvature = (self._information + np.diag(self._diagonal()))[np.ix_(free, free)]
        sizes = np.sqrt(np.where(np.diag(curvature) > 0, np.diag(curvature), 1.0))
        values, vectors = np.linalg.eigh(curvature / np.outer(sizes, sizes))
        root = np.zeros((len(free), len(sizes)))
        root[free] = vectors / sizes[:, None] / np.sqrt(np.maximum(values, 1e-5))
        return root

    def _diagonal(self) -> np.ndarray:
        """The curvature that the priors add to the mean loss."""
        return np.where(self._shrunk, self._precisions[self._labels], 0.0) / self._rows

    def _by_prior(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[self._shrunk], values[self._shrunk], len(self._precisions))

    def _with_priors(self) -> Objective:
        each = self._surface.unflatten((self._diagonal() * self._rows).astype(self._surface.dtype))
        return replace(self._objective, precisions={path: each[path] for path in self._paths})


class _Warned(KeyboardInterrupt):
    """An interrupt that L-BFGS has caught, and told the user of."""
