"""Training until a fresh run of the optimiser gains nothing.

A plateau in a noisy loss shortens the steps, which makes the next plateau: so a fit can settle
while the ELBO still has far to climb. Unless it is all but exact, it is trained again to find out.
"""

import dataclasses
import math
from collections.abc import Callable, Collection

import jax
import numpy as np
import optax
from jax import Array

from bijectors.arrays import compute_dtype
from bijectors.core.arguments import check_size
from distributions.distribution import Distribution
from distributions.sampling.target import Target
from distributions.schedule import Schedule
from distributions.training.loop import Trained, adam, train
from distributions.training.optimizers import check_optimizer
from distributions.training.raw import built, unconstrained
from distributions.variational.assessment import Assessment, assess
from distributions.variational.elbo import ElboContext, negative_elbo
from distributions.variational.start import RESTARTS, Start, choose_start

_STEPS, _SAMPLES, _ROUND = 10_000, 64, 100
_SMALL_GAP = 0.02  # In nats. No more training could gain more than the gap.
_LEAST_GAIN, _LEAST_SHARE_OF_GAP = 0.01, 0.1


@dataclasses.dataclass(frozen=True)
class TrainingRequest:
    """How the caller, `label`, was asked to train. None is the default."""

    label: str
    steps: int | None = None
    samples: int | None = None
    optimizer: optax.GradientTransformation | None = None
    progress: bool = True
    restarts: int | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "samples"):
            if getattr(self, name) is not None:
                check_size(self.label, name, getattr(self, name))
        check_size(self.label, "restarts", self.restarts or 1)

    def start(
        self,
        rng: np.random.Generator,
        model: Distribution,
        log_density: Callable[[Array], Array],
        frozen: Collection[str] = (),
        prior: np.ndarray | None = None,
    ) -> Start:
        """`choose_start`, with the restarts and the bar that were asked for."""
        event = jax.ShapeDtypeStruct(model.event_shape, compute_dtype(model.dtype))
        restarts = RESTARTS if self.restarts is None else self.restarts or 1
        label = self.label if self.progress else None
        return choose_start(rng, model, Target(log_density, event), frozen, restarts, prior, label)

    def settings(self, raw: dict[str, Array], *, first: bool) -> Schedule:
        # Adam moves every number about as far, so a network or a large matrix needs shorter steps.
        few, steps = sum(value.size for value in raw.values()) <= 100, int(self.steps or _STEPS)
        return Schedule(
            optimizer=adam(2e-2 if few else 3e-3) if self.optimizer is None else self.optimizer,
            steps=steps,
            # An easy target is done after a short first run, and a hard one is trained again.
            steps_per_round=min(_ROUND // 2 if first else _ROUND, max(10, steps // 40)),
            capacity=_ROUND,
            patience=3,
            tolerance=2e-3,
            cuts=2,
            average=0.98,
        )


def train_in_cycles(
    key: Array, rng: np.random.Generator, start: Start, request: TrainingRequest
) -> tuple[Assessment, Trained]:
    """The best fit, and the history of all the runs as one."""
    model, frame, placement, target = start[:4]
    best = None
    runs: list[Trained] = []
    while True:
        raw, build = unconstrained(model, start.frozen)
        parts = (np.asarray(part, target.event.dtype) for part in (*frame, frame.log_det()))
        loc, scale, log_det = parts
        samples = int(request.samples or _SAMPLES)
        context = ElboContext(build, placement, target, loc, scale, log_det, samples)
        settings = request.settings(raw, first=not runs)
        if request.optimizer is not None and not runs:
            check_optimizer(request.label, request.optimizer, raw)
        left = settings.steps - sum(len(run.losses) for run in runs)
        run = train(
            jax.random.fold_in(key, len(runs)) if runs else key,
            *(negative_elbo, raw, context, dataclasses.replace(settings, steps=left)),
            progress=request.progress,
            label=request.label,
        )
        runs.append(run)
        fit = assess(rng, built(build, run.params), frame, placement, target)
        if not fit.finite.size:
            return best or fit, _joined(runs, converged=False)
        if best is None:
            levelled = run.converged and fit.gap < _SMALL_GAP
        else:
            levelled = not _gained(best, fit) or (run.converged and fit.gap < _SMALL_GAP)
            levelled &= run.converged or len(run.losses) >= 3 * settings.steps_per_round
        if best is None or fit.finite.mean() > best.finite.mean():
            best = fit
        if levelled or not run.converged or len(run.losses) >= left:
            return best, _joined(runs, converged=levelled and not run.interrupted)
        placed = placement.fold(best.model, best.frame)
        model, frame = placement.reset(placed), placement.read(placed)


def _gained(before: Assessment, after: Assessment) -> bool:
    error = math.sqrt(sum(fit.finite.var() / fit.finite.size for fit in (before, after)))
    least = max(_LEAST_GAIN, _LEAST_SHARE_OF_GAP * min(after.gap, 1.0), 2 * error)
    return bool(after.finite.mean() - before.finite.mean() > least)


def _joined(runs: list[Trained], *, converged: bool) -> Trained:
    return runs[-1]._replace(
        losses=np.concatenate([run.losses for run in runs]),
        skipped_steps=sum(run.skipped_steps for run in runs),
        converged=converged,
    )
