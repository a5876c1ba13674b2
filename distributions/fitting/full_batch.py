"""Fitting a small model to convergence on all its data."""

import numpy as np

from distributions.fitting.problem import Problem
from distributions.fitting.surface import Surface
from distributions.fitting.unbounded import runaway_parameter
from distributions.training import lbfgs
from distributions.training.checkpoint import Checkpoint
from distributions.training.loop import Trained


def minimise(
    problem: Problem, seed: np.ndarray, steps: int, progress: bool, checkpoint: Checkpoint | None
) -> tuple[Trained, list[str]]:
    """The result of L-BFGS, and what the user should be warned of."""
    encoder, rows = problem.encoder, problem.source.rows
    encoded = encoder(rows, 1 / problem.weight)
    surface = Surface(problem.objective, problem.raw({}), encoded, encoder.devices, seed)
    start = surface.flatten(problem.best_start(lambda raw: surface(surface.flatten(raw))[0]))
    if problem.priors:
        trained = problem.smooth(surface, start, steps, progress=progress, checkpoint=checkpoint)
        indices = surface.unflatten(np.arange(len(start)))
        for path in problem.priors:  # However far these went, their priors hold them.
            start[indices[path]] = trained.params[indices[path]]
    else:
        trained = lbfgs.minimise(surface, start, steps, progress=progress, checkpoint=checkpoint)

    complaints = []
    cut_short = not trained.converged and len(trained.losses) == steps < lbfgs.DEFAULT_STEPS
    ended = not (cut_short or trained.interrupted)
    if ended and (words := runaway_parameter(problem.given, surface, start, trained.params)):
        what = "likelihood has no maximum" if problem.by_likelihood else "loss has no minimum"
        complaints.append(
            f"the {what} for this model and data: the fit keeps improving as {words}. The "
            "parameters mean little. Freeze that one, or use another model."
        )
    raw = surface.unflatten(trained.params.astype(surface.dtype))
    losses = trained.losses + problem.loss_offset(rows)
    return trained._replace(params=raw, losses=losses), complaints
