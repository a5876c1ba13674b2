"""Many ascents at once: each step evaluates the target at one point for each of them."""

import time

import jax
import numpy as np

from distributions.fitting.frame import Frame
from distributions.sampling.gaussian import BATCH, Evaluate
from distributions.training import lbfgs

_CALLS = 150
_LEAST_GAIN = 1e-3  # In nats.
_NEAR, _GROWTH = 2.0, 1.25
_STALL_FACTOR, _STALL_SECONDS = 30, 0.05


def climb(evaluate: Evaluate, frame: Frame, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points that L-BFGS reaches from `frame.push(starts)`, and their log-densities.

    A start that is not finite is first drawn towards the centre.
    """

    def loss(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = evaluate(frame.push(z))
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        gradients = frame.pull_gradients(np.where(usable[:, None], gradients, 0))
        return np.where(usable, -values, np.inf), -gradients

    starts, outside = starts.copy(), np.arange(len(starts))
    for _ in range(8):
        if not (outside := outside[np.isinf(loss(starts[outside])[0])]).size:
            break
        starts[outside] /= 3
    epsilon = float(np.finfo(np.float32).eps)
    z, losses = lbfgs.minimise_together(
        loss, starts, calls=_CALLS, epsilon=epsilon, least_gain=_LEAST_GAIN
    )
    return frame.push(z), -losses


def safe_radius(evaluate: Evaluate, offsets: np.ndarray, around: Frame) -> float:
    """How many of its spreads a coordinate may go from `around.loc` along `offsets`.

    An adaptive ODE solver never returns from a rate of `exp(30)`, and compiled code cannot be
    stopped. So the radius grows a little at a time, until the target slows down or gives up.
    """
    spread = around.spread()
    offsets = offsets / spread
    offsets = offsets[np.argsort(-np.abs(offsets).max(axis=1))[:BATCH]]

    # Other processes delay a call, but add nothing to this one's CPU time.
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter

    def seconds(radius: float) -> float:
        start = clock()
        evaluate(around.loc + spread * np.clip(offsets, -radius, radius))
        return clock() - start

    radius = _NEAR
    limit = _STALL_FACTOR * min(seconds(radius), seconds(radius)) + _STALL_SECONDS
    while radius < np.abs(offsets).max():
        try:
            # A busy machine may delay one call, but not three.
            if all(seconds(_GROWTH * radius) > limit for _ in range(3)):
                return radius / _GROWTH
        except jax.errors.JaxRuntimeError:  # A solver with a limit on its steps.
            return radius / _GROWTH
        radius *= _GROWTH
    return np.inf
