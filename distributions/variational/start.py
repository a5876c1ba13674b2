"""Choosing the frame in which a variational model is trained."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bijectors.constraints.base import is_real
from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement
from distributions.variational.draws import DRAWS, draw
from distributions.sampling.gaussian import Evaluate, score
find_modes=None
from distributions.sampling.target import Target

RESTARTS = 64


class Start(NamedTuple):
    """A model with its location and scale at the identity, and the frame to follow it.

    `modes` has a Gaussian for each mode of the target that was found, in the frame's outputs.
    """

    model: Distribution
    frame: Frame
    modes: list[Frame]


def choose_start(
    rng: np.random.Generator,
    model: Distribution,
    placement: Placement,
    target: Target,
    restarts: int = RESTARTS,
) -> Start:
    """The model placed as it is given or on the target's best mode, by the higher ELBO."""
    given, model = placement.read(model), placement.reset(model)
    inner, outer = placement.split(model)
    evaluate = functools.partial(target.evaluate, outer)
    noise = draw(inner, rng)[0]
    search = functools.partial(find_modes, evaluate, restarts=restarts)
    modes = []
    with np.errstate(all="ignore"):  # Overflow far from the mode is expected, and scores -inf.
        if placement.loc:
            modes = search(given, noise, rng)
            frames = [given, placement.restrict(given, modes[0])]
            scores = [score(evaluate, frame, noise) for frame in frames]
            best = frames[np.argmax(scores)]
            if np.isfinite(scores[0]) or _clear_of_edges(evaluate, best, noise):
                return Start(model, best, modes)
        elif restarts > 1 and is_real(inner.support):
            # A mixture, say, cannot be placed, but can still be told what it misses.
            around = Frame(noise.mean(axis=0), noise.std(axis=0))
            modes = search(around, rng.standard_normal(noise.shape), rng)
    points = given.push(noise)
    values, gradients = evaluate(points)
    broken = ~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))
    if broken.any():
        first = broken.argmax()
        event = outer.forward(jnp.asarray(points[first].reshape(placement.shape), model.dtype))
        shown = np.array2string(np.asarray(event), precision=4, threshold=12)
        raise BadStartError(
            f"{_fault(values[first])} at the start, at {shown}. It or its gradient is not finite "
            f"at {broken.sum()} of {DRAWS} draws from the model. Check the data for NaN, "
            "and give the model the target's support, as in "
            "Transformed(model, biject_to(constraints.positive)).",
            np.asarray(event),
        )
    return Start(model, given, modes)


def _clear_of_edges(evaluate: Evaluate, frame: Frame, noise: np.ndarray) -> bool:
    """Whether the target is finite for draws as wide as its curvature asks for, and a bit more.

    The search shrinks away from an edge until its draws happen to miss it, which is no fit.
    """
    gradients = frame.pull_gradients(evaluate(frame.push(noise))[1])
    curvatures = -(gradients * noise).mean(axis=0)
    widened = 1.25 * noise / np.sqrt(np.clip(curvatures, 1e-4, 1))
    return bool(np.isfinite(score(evaluate, frame, widened)))


class BadStartError(ValueError):
    """The target or its gradient is not finite at `event`, and no better start was found."""

    def __init__(self, message: str, event: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.event = event


def _fault(value: float) -> str:
    if np.isfinite(value):
        return "The gradient of log_density is NaN or infinite"
    return f"log_density is {'NaN' if np.isnan(value) else value}"
