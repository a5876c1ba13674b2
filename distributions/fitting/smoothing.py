"""Fitting parameters that have normal priors, whose variances are chosen from the data.

Optimising the parameters alternates with the update of Wood and Fasiolo (2017), "A generalized
Fellner-Schall method for smoothing parameter optimization", which climbs the marginal likelihood.
The information is the sum of the squares of the rows' gradients. That is never indefinite, holds
at a kink, and also gives L-BFGS coordinates in which it needs only a few steps.

A curve that follows few rows leaves residuals that are too small and too even, and a scale or a
tail would fit those. So with few rows the loss is averaged over the curves' uncertainty, which for
normal errors gives the restricted maximum likelihood.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from distributions.fitting.objective import Objective
from distributions.fitting.surface import Surface
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.devices import to_host
from distributions.training.loop import Trained, progress_bar

_MOST_ROUNDS = 30
_STEPS_PER_ROUND = 8
_UPDATES_PER_ROUND = 3
_LARGEST_CHANGE = 30.0  # Of a precision in one round, as the information is only local.
_SETTLED = 0.03  # A change in a prior's degrees of freedom that does not matter.
_MANY_ROWS = 100  # For each degree of freedom. With more, the curves' uncertainty is left out.
_PAIRS = 4  # Of opposite draws from that uncertainty.
_WEAK_PRECISION = 4.0
_FINISHING, _CONVERGED = 2, 3  # The stages after the two in which priors are chosen.
_STATE = ("stage", "point", "precisions", "information", "offsets", "losses")


class Smoothed(NamedTuple):
    """The end of a fit, the means and precisions of the chosen priors, and each curve's freedom."""

    trained: Trained
    priors: dict[str, tuple[np.ndarray, np.ndarray]]
    freedom: dict[str, float]


@dataclass
class _Whitened:
    """The mean of a surface over some offsets, in coordinates where its curvature is about 1."""

    surface: Surface
    origin: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        self.devices, self.dtype = self.surface.devices, self.surface.dtype

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        points = self.origin + self.axes @ point + self.offsets
        values, gradients = zip(*map(self.surface, points), strict=True)
        return float(np.mean(values)), np.mean(gradients, 0) @ self.axes

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        return np.ones_like(point)


class Smoother:
    """The search for the parameters and for the precisions of their priors.

    Args:
        surface: The loss, whose objective is given the priors as they are chosen.
        priors: The `groups` of each parameter's `Prior`.
        start: Where the search begins.
        steps: The most steps of L-BFGS in all.
        progress: Whether to show a progress bar.
        checkpoint: Keeps the state of the search.
    """

    def __init__(
        self,
        surface: Surface,
        priors: Mapping[str, np.ndarray],
        start: np.ndarray,
        steps: int,
        progress: bool,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._steps, self._checkpoint, self._stage = steps, checkpoint, -1
        self._bar = progress_bar("fit", steps, 0, progress and surface.devices.rank == 0, delay=5.0)
        self._surface, self._point = surface, start
        self._rows = 1 / surface.share_of_a_row
        self._indices, self._paths = surface.unflatten(np.arange(len(start))), list(priors)
        self._labels, self._weak = np.full(len(start), -1), np.zeros(len(start), bool)
        for path, labels in priors.items():
            index, first = self._indices[path], self._labels.max() + 1
            self._weak[index], self._labels[index] = (
                labels < 0,
                np.where(labels < 0, -1, labels + first),
            )
        self._shrunk, self._centers = self._labels >= 0, np.where(self._weak, start, 0.0)
        self._precisions = np.ones(self._labels.max() + 1)
        self._information = np.zeros((len(start),) * 2)
        self._offsets = np.zeros((1, len(start)))
        self._losses: list[float] = []

    def run(self, first: Collection[str]) -> Smoothed:
        """Fit location and scale, which are `first`, before all, so that skew absorbs no trend."""
        everything, early = np.ones(len(self._point), bool), np.zeros(len(self._point), bool)
        for path in {*first}.intersection(self._indices):
            early[self._indices[path]] = True
        if early.all() or not early[self._shrunk].any():
            early[:] = False
        self._resume()
        interrupted = False
        try:
            if early.any():
                self._settle(0, early, early, 5 * _SETTLED)
            self._settle(1, everything, ~early, _SETTLED)
            self._finish(everything)
            self._save()
            self._bar.total = self._bar.n
        except KeyboardInterrupt:
            interrupted = True
        finally:
            self._bar.close()
        shares, curves = self._shares(everything), self._indices.items()
        freedom = {path: float(shares[i].sum()) for path, i in curves if self._shrunk[i].any()}
        history = np.array(self._losses), np.zeros(0), np.zeros(0, int)
        trained = Trained(self._point, *history, self._stage == _CONVERGED, 0, interrupted)
        return Smoothed(trained, to_host(self._with_priors().priors), freedom)

    def _settle(self, stage: int, free: np.ndarray, new: np.ndarray, tolerance: float) -> None:
        """Alternate until the degrees of freedom stop changing. The `new` priors start strong."""
        if self._stage > stage or not self._steps_left:
            return
        if self._stage < stage:
            self._measure()
            size = self._by_prior(np.diag(self._information)) * self._rows
            fresh = (self._by_prior(new) > 0) & (size > 0)
            self._stage, self._precisions = stage, np.where(fresh, size, self._precisions)
        before: Any = np.inf
        for _ in range(_MOST_ROUNDS):
            self._descend(free, _STEPS_PER_ROUND)
            self._measure()
            freedom = self._update(free)
            if len(self._offsets) > 1 or freedom.sum() * _MANY_ROWS > self._rows:
                self._draw_coefficient_offsets(free & self._shrunk)
            settled = (np.abs(freedom - before) < tolerance * (1 + freedom / 2)).all()
            if settled or not self._steps_left:
                return
            before = freedom

    def _finish(self, free: np.ndarray) -> None:
        """Minimise under the chosen priors, until what is left is a sliver of a standard error.

        At the kinks of a density such as Laplace's, the gradient never vanishes.
        """
        for _ in range(_MOST_ROUNDS):
            if self._stage == _CONVERGED or not self._steps_left:
                return
            self._stage = _FINISHING
            converged, gain, slopes = self._descend(free, 2 * _STEPS_PER_ROUND)
            if converged or (gain * self._rows < 0.01 and slopes @ slopes * self._rows < 4):
                self._stage = _CONVERGED
            else:
                self._measure()

    def _descend(self, free: np.ndarray, steps: int) -> tuple[bool, float, np.ndarray]:
        """Take some steps. Returns whether they converged, the loss's fall and its last slopes."""
        if self._checkpoint and self._checkpoint.due:
            self._save()
        self._surface.objective = self._surface.devices.replicate(self._with_priors())
        whitened = _Whitened(self._surface, self._point, self._root(free), self._offsets)
        origin = np.zeros(free.sum())
        trained = lbfgs.minimise(whitened, origin, min(steps, self._steps_left))
        self._point = self._point + whitened.axes @ trained.params
        self._losses += trained.losses.tolist()
        self._bar.update(len(trained.losses))
        if trained.interrupted:
            raise KeyboardInterrupt
        lowest, slopes = whitened(trained.params)
        return trained.converged, whitened(origin)[0] - lowest, slopes

    @property
    def _steps_left(self) -> int:
        return max(self._steps - len(self._losses), 0)

    def _save(self) -> None:
        if self._checkpoint:
            self._checkpoint.save((), {name: getattr(self, f"_{name}") for name in _STATE})

    def _resume(self) -> None:
        if self._checkpoint and (saved := self._checkpoint.load(())):
            vars(self).update({f"_{name}": saved[1][name] for name in _STATE})
            self._stage, self._losses = int(self._stage), list(self._losses)
            self._bar.update(len(self._losses))

    def _measure(self) -> None:
        each = [self._surface.information(point) for point in self._point + self._offsets]
        self._information = np.mean(each, 0)

    def _update(self, free: np.ndarray) -> np.ndarray:
        """Move each precision to freedom / Σ weight², and return the degrees of freedom."""
        size = self._by_prior(np.diag(self._information)) * self._rows
        active = (self._by_prior(free) > 0) & (size > 0)
        low = np.maximum(self._precisions / _LARGEST_CHANGE, 1e-12 * size)
        high = np.minimum(self._precisions * _LARGEST_CHANGE, 1e3 * size)
        before = self._diagonal()
        for _ in range(_UPDATES_PER_ROUND):
            root, diagonal = self._root(free), self._diagonal()
            point = self._point + root @ (root.T @ ((before - diagonal) * self._point))
            freedom = self._by_prior(free * (1 - diagonal * (root**2).sum(1)))
            wanted = freedom / np.maximum(self._by_prior(point**2), np.finfo(float).tiny ** 0.5)
            self._precisions = np.where(active, np.clip(wanted, low, high), self._precisions)
        return self._by_prior(self._shares(free))

    def _draw_coefficient_offsets(self, varied: np.ndarray) -> None:
        """Draw offsets from the normal approximation, as wide as it is seen to hold."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PAIRS, len(varied)))[:, varied]
        offsets = np.concatenate([signs, -signs]) @ self._root(varied).T / np.sqrt(self._rows)
        ceiling = self._surface.unpenalised(self._point) + self._shares(varied).sum() / self._rows
        for _ in range(8):
            self._offsets = offsets
            if np.mean([*map(self._surface.unpenalised, self._point + offsets)]) <= ceiling:
                return
            offsets = 0.7 * offsets
        self._offsets = 0 * offsets

    def _shares(self, free: np.ndarray) -> np.ndarray:
        """How much of each number the data decides, and not its prior."""
        return free * (1 - self._diagonal() * (self._root(free) ** 2).sum(1)).clip(0)

    def _root(self, free: np.ndarray) -> np.ndarray:
        """`R` for which `R Rᵀ` inverts the curvature of the mean loss in the free coordinates."""
        curvature = (self._information + np.diag(self._diagonal()))[np.ix_(free, free)]
        sizes = np.sqrt(np.where(np.diag(curvature) > 0, np.diag(curvature), 1.0))
        values, vectors = np.linalg.eigh(curvature / np.outer(sizes, sizes))
        root = np.zeros((len(free), len(sizes)))
        # The symmetric root changes little from round to round, and so do the offsets.
        root[free] = (vectors / sizes[:, None] / np.sqrt(np.maximum(values, 1e-5))) @ vectors.T
        return root

    def _diagonal(self) -> np.ndarray:
        """The curvature that the priors add to the mean loss."""
        chosen = np.append(self._precisions, 0.0)[self._labels]
        return (chosen + _WEAK_PRECISION * self._weak) / self._rows

    def _by_prior(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[self._shrunk], values[self._shrunk], len(self._precisions))

    def _with_priors(self) -> Objective:
        parts = (self._centers, self._diagonal() * self._rows)
        centers, precisions = (
            self._surface.unflatten(x.astype(self._surface.dtype)) for x in parts
        )
        priors = {path: (centers[path], precisions[path]) for path in self._paths}
        return replace(self._surface.objective, priors=priors)
