"""Fitting a flow to all of a target's modes, by the likelihood of the sampler's draws.

The ELBO pulls a flow onto one mode. Even from a start on all of them it lets their shares drift,
because its gradient sees those only through the rare draws that fall between two modes.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import special

from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement
from distributions.numerics.compiling import quick_jit
from distributions.sampling.collection import Collection
from distributions.sampling.modes import ModeSearch, whiten
from distributions.sampling.run import START_DRAWS, run_chains, working
from distributions.training.loop import Trained, train
from distributions.training.optimizers import check_optimizer
from distributions.training.raw import built, unconstrained
from distributions.variational.assessment import REAL_MASS, Assessment, assess
from distributions.variational.cycles import TrainingRequest
from distributions.variational.draws import total
from distributions.variational.start import Start

_DRAWS, _HELD_OUT, _BATCH = 8192, 1024, 256


def has_several_modes(search: ModeSearch) -> bool:
    """Whether real mass lies beyond the heaviest mode."""
    masses = [mode.log_mass for mode in search.modes]
    return bool(len(masses) > 1 and special.softmax(masses)[0] < 1 - REAL_MASS)


def exact_draws(rng: np.random.Generator, start: Start, request: TrainingRequest) -> Collection:
    """The sampler's draws, in the frame's outputs, tempered from a normal over all the modes.

    That also spans the search's own starts, for there may be more modes than it has listed.
    """
    search, frames = start.search, [mode.frame for mode in start.search.modes]
    noise = 3 * rng.standard_normal((START_DRAWS, start.frame.loc.size))
    starts = np.array([frames[i % len(frames)].push(row) for i, row in enumerate(noise)])
    starts = np.vstack([starts, search.starts])
    with working(request.label, request.progress) as show:
        report = functools.partial(show, search.target)
        return run_chains(rng, search.target, starts, _DRAWS, report, search=search).draws


def train_on_draws(
    key: Array, rng: np.random.Generator, start: Start, request: TrainingRequest, draws: np.ndarray
) -> tuple[Assessment, Trained]:
    """The model placed on `draws` and trained on their likelihood, and the history."""
    draws, (model, frame, placement, target) = draws.astype(float), start[:4]
    if placement.loc:
        scale = draws.std(axis=0)
        if frame.scale.ndim == 2:
            correlations = np.atleast_2d(np.corrcoef(draws.T)) + 1e-9 * np.eye(len(scale))
            scale = scale[:, None] * np.linalg.cholesky(correlations)
        frame = placement.restrict(frame, Frame(draws.mean(axis=0), scale))
    z = whiten(frame, draws).astype(target.event.dtype).reshape(-1, *placement.shape)
    raw, build = unconstrained(model, start.frozen)
    if request.optimizer is not None:
        check_optimizer(request.label, request.optimizer, raw)
    run = train(
        key,
        _batch_loss,
        raw,
        (build, placement, z[_HELD_OUT:]),
        dataclasses.replace(request.settings(raw, first=False), patience=5),
        validate=lambda raw: _held_out_loss(raw, build, placement, z[:_HELD_OUT]),
        progress=request.progress,
        label=request.label,
        offset=frame.log_det(),
    )
    return assess(rng, built(build, run.params), frame, placement, target), run


def covers(fit: Assessment, start: Start, log_evidence: float) -> bool:
    """Whether the fit shares with the target at least half the mass that one mode holds."""
    ratios = np.nan_to_num(fit.log_ratios - log_evidence, nan=-math.inf)
    shared = np.exp(np.minimum(ratios, 0)).mean()
    return bool(shared > math.exp(min(start.search.modes[0].log_mass - log_evidence, 0)) / 2)


def _loss(raw: dict[str, Array], build: Any, placement: Placement, z: Array) -> Array:
    return -total(placement.split(build(raw))[0].log_prob(z)).mean()


def _batch_loss(raw: dict[str, Array], context: Any, batch: None, key: Array) -> Array:
    build, placement, z = context
    return _loss(raw, build, placement, jax.random.choice(key, z, (_BATCH,)))


_held_out_loss = quick_jit(_loss)
