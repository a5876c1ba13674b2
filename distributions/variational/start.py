"""Choosing the frame in which a variational model is trained."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import last_axes
from distributions.distribution import Distribution
from distributions.fitting.placement import Placement
from distributions.training.loop import seed_of
from distributions.variational.gaussian import Gaussian, best_start
from distributions.variational.target import Target

DRAWS = 1024


def total(log_prob: Array) -> Array:
    """One log-density for each draw, from one for each of its independent parts."""
    return log_prob.sum(last_axes(log_prob.ndim - 1))


@jax.jit
def _draw(inner: Distribution, key: Array) -> tuple[Array, Array]:
    z, log_prob = inner.sample_and_log_prob(key, DRAWS)
    return z.reshape(DRAWS, -1), total(log_prob)


def draw(inner: Distribution, key: Array) -> tuple[np.ndarray, np.ndarray]:
    """Flattened draws and their log-densities, in float64."""
    z, log_prob = _draw(inner, key)
    return np.asarray(z, np.float64), np.asarray(log_prob, np.float64)


def choose_frame(
    key: Array, model: Distribution, placement: Placement, target: Target
) -> tuple[Distribution, Gaussian]:
    """The model with its location and scale at the identity, and the best frame to follow it."""
    given, model = placement.read(model), placement.reset(model)
    inner, outer = placement.split(model)
    evaluate = functools.partial(target.evaluate, outer)
    noise_key, search_key = jax.random.split(key)
    noise = draw(inner, noise_key)[0]
    if placement.loc:
        rng = np.random.default_rng(seed_of(search_key))
        restrict = functools.partial(placement.restrict, given)
        if frame := best_start(evaluate, given, noise, rng, restrict):
            return model, frame
    points = given.push(noise)
    values, gradients = evaluate(points)
    broken = ~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))
    if broken.any():
        first = broken.argmax()
        event = outer.forward(jnp.asarray(points[first].reshape(placement.shape), model.dtype))
        shown = np.array2string(np.asarray(event), precision=4, threshold=12)
        raise ValueError(
            f"{_fault(values[first])} at the start, at {shown}. It or its gradient is not finite "
            f"at {broken.sum()} of {DRAWS} draws from the model. Check the data for NaN, "
            "and give the model the target's support, as in "
            "Transformed(model, biject_to(constraints.positive))."
        )
    return model, given


def _fault(value: float) -> str:
    if np.isfinite(value):
        return "The gradient of log_density is NaN or infinite"
    return f"log_density is {'NaN' if np.isnan(value) else value}"
