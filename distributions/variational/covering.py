"""Starting a flow on all of a target's modes, by the likelihood of the sampler's draws.

The ELBO alone pulls a flow onto one mode, and nothing in it would bring the flow back to the rest.
"""

import dataclasses
import functools

import numpy as np
from jax import Array
from scipy import special

from bijectors import unconstrain
from bijectors.core.module import holds_network
from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement
from distributions.sampling.collection import Collection
from distributions.sampling.run import START_DRAWS, run_chains, working
from distributions.sampling.target import Target
from distributions.training.loop import train
from distributions.variational.assessment import REAL_MASS
from distributions.variational.cycles import TrainingRequest, context_of
from distributions.variational.elbo import negative_log_likelihood
from distributions.variational.start import Start

_DRAWS, _MOST_STEPS, _BATCH = 4096, 2000, 256


def can_cover(start: Start) -> bool:
    """Whether the model is a flow, and real mass lies beyond the heaviest mode."""
    masses = [mode.log_mass for mode in start.search.modes]
    several = len(masses) > 1 and special.softmax(masses)[0] < 1 - REAL_MASS
    return bool(several and holds_network(start.model))


def exact_draws(rng: np.random.Generator, start: Start, request: TrainingRequest) -> Collection:
    """The sampler's draws, in the frame's outputs, tempered from a normal over all the modes."""
    search, frames = start.search, [mode.frame for mode in start.search.modes]
    noise = 3 * rng.standard_normal((START_DRAWS, start.frame.loc.size))
    starts = np.array([frames[i % len(frames)].push(row) for i, row in enumerate(noise)])
    with working(request.label, request.progress) as show:
        report = functools.partial(show, search.target)
        return run_chains(rng, search.target, starts, _DRAWS, report, search=search).draws


def covering_start(
    key: Array,
    start: Start,
    draws: np.ndarray,
    placement: Placement,
    target: Target,
    request: TrainingRequest,
    frozen: list[str],
) -> Start:
    """The model placed on `draws` and trained on their likelihood."""
    draws, frame = draws.astype(float), start.frame
    if placement.loc:
        scale = draws.std(axis=0)
        if frame.scale.ndim == 2:
            correlations = np.atleast_2d(np.corrcoef(draws.T)) + 1e-9 * np.eye(len(scale))
            scale = scale[:, None] * np.linalg.cholesky(correlations)
        frame = placement.restrict(frame, Frame(draws.mean(axis=0), scale))
    raw, build = unconstrain(start.model, freeze=frozen)
    context = context_of(build, placement, target, frame, _BATCH, draws)
    schedule = request.settings(raw, first=False)
    schedule = dataclasses.replace(
        schedule, steps=min(schedule.steps, _MOST_STEPS), tolerance=0.02, patience=2, cuts=1
    )
    progress, label = request.progress, request.label
    run = train(
        key, negative_log_likelihood, raw, context, schedule, progress=progress, label=label
    )
    if run.interrupted:
        raise KeyboardInterrupt  # There is no fit to return yet.
    placed = placement.fold(build(run.params), frame)
    return Start(placement.reset(placed), placement.read(placed), start.search, draws)
