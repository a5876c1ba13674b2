"""Fitting parameters that have normal priors, whose variances are chosen from the data.

Optimising the parameters alternates with the update of Wood and Fasiolo (2017), "A generalized
Fellner-Schall method for smoothing parameter optimization", which climbs the marginal likelihood.
The information is the sum of the squares of the rows' gradients. That is never indefinite, holds
at a kink, and also gives L-BFGS coordinates in which it needs only a few steps.

A curve that follows few rows leaves residuals that are too small and too even, and a scale or a
tail would fit those. So with few rows the loss is averaged over the curves' uncertainty, which for
normal errors gives the restricted maximum likelihood.

Each variance that is free to grow costs a little accuracy, and pairs of covariates are many. So an
optional group is left out until its Bayes factor is strong even when shared among the candidates.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from distributions.fitting.surface import Surface
from distributions.trainable import Prior
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.loop import Trained, progress_bar

_MOST_ROUNDS = 30
_STEPS_PER_ROUND = 8
_UPDATES_PER_ROUND = 3
_LARGEST_CHANGE = 30.0  # Of a precision in one round, as the information is only local.
_SMALL_GROUP = 20  # Numbers.
_SETTLED = 0.03  # A change in a prior's degrees of freedom that does not matter.
_MANY_ROWS = 100  # For each degree of freedom. With more, the curves' uncertainty is left out.
_PAIRS = 4  # Of opposite draws from that uncertainty.
_WEAK_PRECISION = 4.0
_STRONG_EVIDENCE = 10  # A Bayes factor.
_LEAP, _COST_OF_FREEDOM = 5.0, 1.5  # In nats: what a rougher curve must gain, and for each degree.
_LARGEST_SEARCHED = 256  # Numbers of a group that is not optional.
_MOST_DOUBTED = 4  # Groups that are left out of the fit, but not of its errors.
_ROUNDS_TO_SELECT, _MOST_SELECTED = 6, 8  # The most rounds between selections, and changes in one.
_RIDGE = 1e-7  # As a share of the information's diagonal.
_LOCATION, _SCALE, _SHAPES, _FINISHING, _CONVERGED = 0, 0.5, 1, 2, 3  # Checkpoints hold these.
_STATE = ("stage", "point", "precisions", "information", "offsets", "losses")


Priors = dict[str, tuple[np.ndarray, np.ndarray]]


class Smoothing(NamedTuple):
    """What the choice of priors leaves for a fit's report.

    Attributes:
        freedom: For each number whose prior was chosen, how much of it the data decides.
        priors: The means and precisions for standard errors. Each variance is one standard error
            above its estimate, since an effect that is shrunk to 0 is not known to be 0. The
            groups that came nearest to being taken in have one too.
        shift: How far the raw numbers would move under those priors.
    """

    freedom: dict[str, np.ndarray]
    priors: Priors
    shift: np.ndarray


class Smoothed(NamedTuple):
    """The end of a fit, and the means and precisions of the chosen priors."""

    trained: Trained
    priors: Priors
    smoothing: Smoothing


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
        value, gradient = self.surface.averaged(self.origin + self.axes @ point + self.offsets)
        return value, gradient @ self.axes

    def step_lengths(self, point: np.ndarray) -> np.ndarray:
        return np.ones_like(point)


class Smoother:
    """The search for the parameters and for the precisions of their priors.

    Args:
        surface: The loss, whose objective is given the priors as they are chosen.
        priors: Those that have `groups`, by path.
        start: Where the search begins.
        steps: The most steps of L-BFGS in all.
        progress: Whether to show a progress bar.
        checkpoint: Keeps the state of the search.
    """

    def __init__(
        self,
        surface: Surface,
        priors: Mapping[str, Prior],
        start: np.ndarray,
        steps: int,
        progress: bool,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._steps, self._checkpoint, self._stage = steps, checkpoint, -1.0
        self._bar = progress_bar("fit", steps, 0, progress and surface.devices.rank == 0, delay=5.0)
        self._surface, self._point = surface, start
        self._rows = 1 / surface.share_of_a_row
        self._indices, self._paths = surface.unflatten(np.arange(len(start))), list(priors)
        self._labels, self._weak = np.full(len(start), -1), np.zeros(len(start), bool)
        optional, self._late = np.zeros((2, len(start)), bool)
        for path, prior in priors.items():
            index, first, labels = (
                self._indices[path],
                self._labels.max() + 1,
                np.asarray(prior.groups),
            )
            self._weak[index], optional[index] = labels < 0, prior.candidates > 0
            self._late[index] = prior.late
            self._labels[index] = np.where(labels < 0, -1, labels + first)
        self._shrunk, self._centers = self._labels >= 0, np.where(self._weak, start, 0.0)
        self._optional = np.unique(self._labels[optional])
        candidates = sum(prior.candidates for prior in priors.values())
        self._threshold = np.log(_STRONG_EVIDENCE * max(candidates, 1))
        self._precisions = np.ones(self._labels.max() + 1)
        self._precisions[self._optional] = np.inf  # Left out.
        self._leapt = np.zeros(len(self._precisions), bool)
        self._information, self._measured_all = np.zeros((len(start),) * 2), False
        self._offsets = np.zeros((1, len(start)))
        self._losses: list[float] = []

    def run(self, first: Collection[str]) -> Smoothed:
        """Fit the location (the paths `first`), then the scale, so that no shape absorbs them."""
        everything, early = np.ones(len(self._point), bool), np.zeros(len(self._point), bool)
        for path in {*first}.intersection(self._indices):
            early[self._indices[path]] = True
        if early.all() or not early[self._shrunk].any():
            early[:] = False
        self._resume()
        interrupted = False
        try:
            if early.any():
                self._settle(_LOCATION, early, early, 5 * _SETTLED)
            if (self._late & self._shrunk).any() and (self._shrunk & ~(early | self._late)).any():
                self._settle(_SCALE, ~self._late, ~(early | self._late), 5 * _SETTLED)
                early = ~self._late
            self._settle(_SHAPES, everything, ~early, _SETTLED)
            self._finish(everything)
            self._save()
            self._bar.total = self._bar.n
        except KeyboardInterrupt:
            interrupted = True
        finally:
            self._bar.close()
        history = np.array(self._losses), np.zeros(0), np.zeros(0, int)
        trained = Trained(self._point, *history, self._stage == _CONVERGED, 0, interrupted)
        chosen = self._priors(self._precisions)
        return Smoothed(trained, chosen, self._report(everything))

    def _settle(self, stage: float, free: np.ndarray, new: np.ndarray, tolerance: float) -> None:
        """Alternate until the degrees of freedom stop changing. The `new` priors start strong."""
        if self._stage > stage or not self._steps_left:
            return
        if self._stage < stage:
            self._measure()
            size = self._by_prior(np.diag(self._information)) * self._rows
            fresh = (self._by_prior(new) > 0) & (size > 0) & np.isfinite(self._precisions)
            self._stage, self._precisions = stage, np.where(fresh, size, self._precisions)
        before: Any = np.inf
        for count in range(1, _MOST_ROUNDS + 1):
            self._descend(free, _STEPS_PER_ROUND)
            self._measure()
            freedom = self._update(free)
            settled = (np.abs(freedom - before) < tolerance * (1 + freedom / 2)).all()
            if (settled or count % _ROUNDS_TO_SELECT == 0) and self._select(free):
                settled = False
            if len(self._offsets) > 1 or freedom.sum() * _MANY_ROWS > self._rows:
                self._draw_coefficient_offsets(self._in_use(free) & self._shrunk)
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
        # Groups that are left out are not pinned, so that their gradients can speak for them.
        priors = self._priors(np.nan_to_num(self._precisions, posinf=0))
        objective = replace(self._surface.objective, priors=priors)
        self._surface.objective = self._surface.devices.replicate(objective)
        whitened = _Whitened(self._surface, self._point, self._root(free), self._offsets)
        origin = np.zeros(whitened.axes.shape[1])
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
            self._stage, self._losses = float(self._stage), list(self._losses)
            self._bar.update(len(self._losses))

    def _measure(self, *, left_out: bool = False) -> None:
        wanted = np.isfinite(self._by_number(self._precisions)) | left_out
        self._information = self._surface.information(self._point + self._offsets, wanted)
        self._measured_all = left_out

    def _update(self, free: np.ndarray) -> np.ndarray:
        """Move each precision to freedom / Σ weight², and return the degrees of freedom."""
        size = self._by_prior(np.diag(self._information)) * self._rows
        free = self._in_use(free)
        active = (self._by_prior(free) > 0) & (size > 0)
        low = np.maximum(self._precisions / _LARGEST_CHANGE, 1e-12 * size)
        high = np.minimum(self._precisions * _LARGEST_CHANGE, 1e3 * size)
        before, most = self._diagonal(), self._by_prior(free) / _SMALL_GROUP
        for _ in range(_UPDATES_PER_ROUND):
            root, diagonal = self._root(free), self._diagonal()
            point = self._point + root @ (root.T @ ((before - diagonal) * self._point))
            shares = free * (1 - diagonal * (root**2).sum(1))
            freedom, tiny = self._by_prior(shares), np.finfo(float).tiny ** 0.25
            growth = self._by_prior(diagonal * point**2) * self._rows / np.maximum(freedom, tiny)
            # For many weak effects that step crawls, so it is stretched towards Fisher scoring's.
            stretch = np.minimum(freedom / np.maximum(self._by_prior(shares**2), tiny), most)
            wanted = self._precisions / np.maximum(1 + (growth - 1) * stretch.clip(1), tiny)
            self._precisions = np.where(active, np.clip(wanted, low, high), self._precisions)
        return self._by_prior(self._shares(free))

    def _select(self, free: np.ndarray) -> bool:
        """Search each group's whole range of precisions, and make the clearest changes in turn.

        That takes optional groups in and out. It also finds a curve of many waves, for which the
        marginal likelihood has a second maximum at a flat line. Returns whether anything changed.
        """
        sizes = self._by_prior(free)
        optional = np.isin(np.arange(len(sizes)), self._optional)
        groups = np.flatnonzero((sizes > 0) & (optional | (sizes <= _LARGEST_SEARCHED)))
        pull, before = self._pull(free), self._precisions.copy()
        for _ in range(_MOST_SELECTED if len(groups) else 0):
            precisions, gains, best = self._evidence(groups, free, pull)
            out = np.isinf(self._precisions[groups])
            changes = np.where(out, best - self._threshold, gains * ~self._leapt[groups] - _LEAP)
            # One that is in gets the benefit of a nat's doubt, so that none goes to and fro.
            exits = np.where(optional[groups] & ~out, self._threshold - 1 - best, 0)
            if max(changes.max(), exits.max()) <= 0:
                break
            i = np.maximum(changes, exits).argmax()
            self._leapt[groups[i]] |= not out[i]  # Once, as the updates may lead back.
            self._precisions[groups[i]] = np.inf if exits[i] > 0 else precisions[i]
        self._point = self._point * self._in_use(np.ones_like(free))
        return bool((before != self._precisions).any())

    def _pull(self, free: np.ndarray) -> np.ndarray:
        """Minus the gradient where the free numbers are 0, with the loss taken as quadratic."""
        if (free & ~self._in_use(free)).any() and not self._measured_all:
            self._measure(left_out=True)
        slopes = self._surface.averaged(self._point + self._offsets, penalised=False)[1]
        return self._information @ (self._point * free) - slopes + self._diagonal() * self._centers

    def _evidence(self, groups: np.ndarray, free: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The three results of `_best_precision`, each for all of these groups."""
        root = self._root(free)
        point = root @ (root.T @ pull)
        each = (
            _best_precision(*self._view(x, root, point, pull), self._precisions[x], self._rows)
            for x in groups.tolist()
        )
        return np.reshape([*each], (-1, 3)).T

    def _view(
        self, group: int, root: np.ndarray, point: np.ndarray, pull: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The information and the score of a group at 0, with all the other numbers summed out."""
        own = self._labels == group
        if np.isinf(self._precisions[group]):
            shared = self._information[own] @ root
            information = self._information[np.ix_(own, own)] - shared @ shared.T
            score = pull[own] - self._information[own] @ point
        else:
            curvature = np.linalg.inv(root[own] @ root[own].T)
            information, score = curvature - np.diag(self._diagonal()[own]), curvature @ point[own]
        return self._rows * information, self._rows * score

    def _report(self, free: np.ndarray) -> Smoothing:
        """The end of the search, after which the precisions are those for the errors."""
        shares, pull, root = self._shares(free), self._pull(free), self._root(free)
        freedom = {path: shares[i] for path, i in self._indices.items() if self._shrunk[i].any()}
        point, wide = root @ (root.T @ pull), self._precisions.copy()
        best, _, gains = self._evidence(out := np.flatnonzero(np.isinf(wide)), free, pull)
        doubted = [i for i in np.argsort(-gains)[:_MOST_DOUBTED] if gains[i] > 0]
        wide[out[doubted]] = best[doubted]
        for group in np.flatnonzero(np.isfinite(wide) & (self._by_prior(free) > 0)).tolist():
            size = np.linalg.norm(self._view(group, root, point, pull)[0])
            if size > 1e-6 * wide[group]:  # Or else no row depends on the group.
                wide[group] = 1 / (1 / wide[group] + np.sqrt(2) / size)
        self._precisions = wide
        root = self._root(free)
        return Smoothing(freedom, self._priors(wide), root @ (root.T @ pull) - point)

    def _draw_coefficient_offsets(self, varied: np.ndarray) -> None:
        """Draw offsets from the normal approximation, as wide as it is seen to hold."""
        rng, signs = np.random.default_rng(0), np.zeros((_PAIRS, len(varied)))
        optional = np.isin(self._labels, self._optional)
        for own in (~optional, optional):  # So that groups which are left out change nothing.
            signs[:, own] = rng.choice([-1.0, 1.0], (_PAIRS, own.sum()))
        signs = signs[:, varied]
        sizes, curvature = self._curvature(varied)
        values, vectors = np.linalg.eigh(curvature)
        # The symmetric root changes little from round to round, and so do the offsets.
        draws = (
            (signs @ vectors / np.sqrt(np.maximum(values, 1e-5) * self._rows)) @ vectors.T / sizes
        )
        offsets = np.zeros((2 * _PAIRS, len(varied)))
        offsets[::2, varied], offsets[1::2, varied] = draws, -draws
        ceiling = self._surface.unpenalised(self._point) + self._shares(varied).sum() / self._rows
        for _ in range(8):
            self._offsets = offsets
            if self._surface.averaged(self._point + offsets, penalised=False)[0] <= ceiling:
                return
            offsets = 0.7 * offsets
        self._offsets = 0 * offsets

    def _shares(self, free: np.ndarray) -> np.ndarray:
        """How much of each number the data decides, and not its prior."""
        shares = 1 - self._diagonal() * (self._root(free) ** 2).sum(1)
        return self._in_use(free) * shares.clip(0)

    def _in_use(self, free: np.ndarray) -> np.ndarray:
        """Those of the free numbers whose groups are not left out."""
        return free & np.isfinite(self._by_number(self._precisions))

    def _curvature(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The roots of the mean loss's curvature's diagonal, and the curvature in those units."""
        diagonal = self._diagonal() + _RIDGE * np.diag(self._information)
        curvature = self._information[np.ix_(used, used)] + np.diag(diagonal[used])
        sizes = np.sqrt(np.where(np.diag(curvature) > 0, np.diag(curvature), 1.0))
        curvature /= np.outer(sizes, sizes)
        np.fill_diagonal(curvature, 1.0)
        return sizes, curvature

    def _root(self, free: np.ndarray) -> np.ndarray:
        """`R` for which `R Rᵀ` inverts the curvature of the mean loss in the numbers in use."""
        sizes, curvature = self._curvature(used := self._in_use(free))
        root = np.zeros((len(free), len(sizes)))
        try:
            inverse = (
                linalg.lapack.dtrtri(linalg.cholesky(curvature))[0] if len(sizes) else curvature
            )
        except linalg.LinAlgError:  # Rounding in float32 can leave the information indefinite.
            values, vectors = np.linalg.eigh(curvature)
            inverse = vectors / np.sqrt(np.maximum(values, 1e-5))
        root[used] = inverse / sizes[:, None]
        return root

    def _diagonal(self) -> np.ndarray:
        """The curvature that the priors add to the mean loss: none for a group left out."""
        return np.nan_to_num(self._by_number(self._precisions), posinf=0) / self._rows

    def _by_number(self, precisions: np.ndarray) -> np.ndarray:
        return np.append(precisions, 0.0)[self._labels] + _WEAK_PRECISION * self._weak

    def _by_prior(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[self._shrunk], values[self._shrunk], len(self._precisions))

    def _priors(self, precisions: np.ndarray) -> Priors:
        parts = self._centers, self._by_number(precisions)
        centers, each = (self._surface.unflatten(x.astype(self._surface.dtype)) for x in parts)
        return {path: (centers[path], each[path]) for path in self._paths}


def _best_precision(
    information: np.ndarray, score: np.ndarray, precision: float, rows: float
) -> tuple[float, float, float]:
    """A precision to move a group to, the gain of a leap there, and its best log Bayes factor.

    One that is left out would go where that factor is best. For one in use, the information at a
    flat line understates what a curve would gain, so a leap is judged as by AIC, with a margin.
    """
    sizes, axes = np.linalg.eigh(information)
    if not sizes[-1] > 1e-9 * np.nan_to_num(precision, posinf=1e-90):  # No row depends on it.
        return precision, 0.0, 0.0
    told = sizes > 1e-12 * sizes[-1]
    sizes, squares = sizes[told], (score @ axes[:, told]) ** 2
    variances = np.append(1 / precision, np.geomspace(1e-3, 1e10, 131) / sizes[-1])[:, None]
    explained = (variances * squares / (1 + variances * sizes)).sum(1)
    factors = (explained - np.log1p(variances * sizes).sum(1)) / 2
    freedom = (variances * sizes / (1 + variances * sizes)).sum(1)
    # The residuals would shrink too, so as for normal errors the gain is by their logarithm.
    left = np.maximum(1 - (explained - explained[0]) / rows, 1e-2)
    gains = -rows / 2 * np.log(left) - _COST_OF_FREEDOM * (freedom - freedom[0])
    gains = np.where(freedom > freedom[0], gains, 0)
    best = 1 + (factors if np.isinf(precision) else gains)[1:].argmax()
    return 1 / variances[best, 0], gains[best], factors.max()
