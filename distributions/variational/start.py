"""Choosing the frame in which a variational model is trained."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import jax
import numpy as np

from bijectors.constraints.base import is_real
from distributions.distribution import Distribution
from distributions.fitting.frame import Frame
from distributions.fitting.placement import Placement, find_placement
from distributions.sampling.gaussian import Evaluate, best_gaussian, mean_field, refine, score
from distributions.sampling.modes import ModeSearch, inwards
from distributions.sampling.run import broad_normal, working
from distributions.sampling.target import BadStartError, Pullback, Target
from distributions.variational.draws import DRAWS, draw

RESTARTS = 64
_MOST_RIVALS = 3


class Start(NamedTuple):
    """A model with its location and scale at the identity, and the frame to follow it.

    Attributes:
        search: The target's modes, in the frame's outputs.
        frozen: The paths that are not trained.
    """

    model: Distribution
    frame: Frame
    placement: Placement
    target: Target
    search: ModeSearch
    frozen: tuple[str, ...] = ()


def choose_start(
    rng: np.random.Generator,
    model: Distribution,
    target: Target,
    frozen: Collection[str] = (),
    restarts: int = RESTARTS,
    prior: np.ndarray | None = None,
    label: str | None = None,
) -> Start:
    """The model placed as it is given or on the target's best mode, by the higher ELBO.

    The search also starts from the events `prior`. With a `label` it shows a bar.
    """
    placement = find_placement(model, frozen)
    given, model = placement.read(model), placement.reset(model)
    inner, outer = placement.split(model)
    evaluate = Pullback(target, outer)
    search = ModeSearch(rng, evaluate)
    start = Start(model, given, placement, target, search, tuple(sorted(frozen)))
    with working(label or "", label is not None) as show:
        noise = draw(inner, rng)[0]
        evaluate.watch = functools.partial(show, evaluate, "searching for modes")
        if prior is not None and restarts > 1:
            prior = jax.jit(outer.inverse)(prior.astype(evaluate.dtype))
            prior = broad_normal(evaluate, np.asarray(prior, float).reshape(len(prior), -1))[1]
        if placement.loc:
            best = _best_mode(search, given, noise, restarts, prior)
            frames = [given, placement.restrict(given, best)]
            scores = [score(evaluate, frame, noise) for frame in frames]
            best = frames[np.argmax(scores)]
            if np.isfinite(scores[0]) or _clear_of_edges(evaluate, best, noise):
                return start._replace(frame=best)
        elif restarts > 1 and is_real(inner.support):
            # A mixture, say, cannot be placed, but can still be told what it misses.
            around = Frame(noise.mean(axis=0), noise.std(axis=0))
            _best_mode(search, around, rng.standard_normal(noise.shape), restarts, prior)
        points = given.push(noise)
        values, gradients = evaluate(points)
    broken = ~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))
    if broken.any():
        raise BadStartError.at(
            evaluate,
            points[broken.argmax()],
            f"at {broken.sum()} of {DRAWS} draws from the model",
            ", and give the model the target's support, as in "
            "Transformed(model, biject_to(constraints.positive))",
        )
    return start


def _best_mode(
    search: ModeSearch, given: Frame, noise: np.ndarray, restarts: int, prior: np.ndarray | None
) -> Frame:
    """Run the search, and return the normal with the highest ELBO, as diagonal as `given`.

    Half of the first restarts lie within two scales of `given`, or among the prior's draws. The
    others lie around the best mode that those find, at up to thousands of its standard deviations.
    """
    rng, target = search.rng, search.target
    rate = functools.partial(score, target, noise=noise[:256])

    def rivals() -> list[Frame]:
        frames = [mode.frame for mode in search.modes[:_MOST_RIVALS]]
        return list(map(mean_field, frames)) if given.scale.ndim == 1 else frames

    starts = given.push(rng.uniform(-2, 2, noise.shape))
    starts[0] = given.loc
    if restarts > 1:
        if prior is not None:
            starts[1::2] = rng.choice(prior, len(starts) // 2)
            starts[2:32:4] = inwards(prior, 8)
        search.climb_from(given, np.resize(starts, (restarts - restarts // 2, given.loc.size)))
    best = best_gaussian(target, given, noise, rng, rivals())
    if restarts == 1 or not np.isfinite(rate(best)):
        return best
    search.add(best)
    broad = starts if prior is None else prior
    search.explore(best, given, broad, max(restarts // 2, 2), first=starts[:0])
    others = [frame for frame in rivals() if frame.loc is not best.loc]
    return max([best, *others, *(refine(target, frame, rng) for frame in others)], key=rate)


def _clear_of_edges(evaluate: Evaluate, frame: Frame, noise: np.ndarray) -> bool:
    """Whether the target is finite for draws as wide as its curvature asks for, and a bit more.

    The search shrinks away from an edge until its draws happen to miss it, which is no fit.
    """
    gradients = frame.pull_gradients(evaluate(frame.push(noise))[1])
    curvatures = -(gradients * noise).mean(axis=0)
    widened = 1.25 * noise / np.sqrt(np.clip(curvatures, 1e-4, 1))
    return bool(np.isfinite(score(evaluate, frame, widened)))
