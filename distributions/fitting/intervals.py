"""Confidence intervals for a function of a model, from the normal law of its raw parameters.

The function is evaluated at draws of the parameters, as in Krinsky and Robb's method. Unlike a
linear approximation, that follows the skew of a return level, keeps a probability between 0 and 1,
and needs no derivative. The draws are fixed quasi-random points, so an answer repeats.
"""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from bijectors.parameters import parameters, with_values
from distributions.data.wording import warn
from distributions.fitting.information import Information

_AT_ONCE, _FEWEST_DRAWS = 256, 2048
_DRAWS_OUTSIDE = 100  # The fewest beyond the two ends together.
_NUDGE = 0.01  # In raw units, along a ridge.


class Interval(NamedTuple):
    """A function's value at the fitted model, and the ends of its confidence interval."""

    estimate: Any
    low: Any
    high: Any


def interval_of(
    function: Callable[[Any], Any], model: Any, information: Information, level: float
) -> Interval:
    """`FitResult.interval`."""
    if not callable(function):
        raise TypeError(
            "interval takes a function of the model, such as lambda m: m.quantile(0.99)."
        )
    if not (isinstance(level, numbers.Real) and 0 < level <= 0.999):
        raise ValueError(f"interval: level must be above 0 and at most 0.999, got {level!r}.")
    value = function(model)
    try:
        estimate = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            "interval: the function must return a number or an array, "
            f"got a {type(value).__name__}."
        ) from None

    curvature, evaluate = information.curvature(), _Evaluator(function, model, information)
    root = curvature.root()
    count = 2 ** math.ceil(math.log2(max(_FEWEST_DRAWS, _DRAWS_OUTSIDE / (1 - level))))
    points, draws = qmc.Sobol(len(root) + 1, seed=0), []
    for _ in range(count // _AT_ONCE):
        normal = ndtri(points.random(_AT_ONCE) + 2**-31)
        # Half are about the fit with less shrinkage, which the data cannot rule out.
        shifts = (normal[:, -1:] > 0) * information.shift
        draws.append(evaluate(curvature.moves(normal[:, :-1], root) + shifts))
    ends = (1 - level) / 2, (1 + level) / 2
    low, high = np.quantile(np.concatenate(draws), ends, 0, method="inverted_cdf")

    if len(ridges := _NUDGE * curvature.ridges()):
        change = np.abs(evaluate(ridges) - evaluate(-ridges)).max(0)
        if (loose := change > _NUDGE * (high - low) / 4 + 1e-6 * np.abs(estimate)).any():
            warn(
                "interval: the likelihood has no curvature that determines this function, so its "
                "interval is NaN. Freeze redundant parameters, and check that the fit converged.",
                UserWarning,
            )
        low, high = np.where(loose, np.nan, low), np.where(loose, np.nan, high)
    return Interval(estimate[()], low[()], high[()])


class _Evaluator:
    """The function at many moves of the raw parameters: all at once, if JAX can trace it."""

    def __init__(
        self, function: Callable[[Any], Any], model: Any, information: Information
    ) -> None:
        self._function, self._model, self._information = function, model, information
        self._traceable = True

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        values = self._information.values_after(moves)
        if self._traceable:
            try:
                return np.asarray(jax.vmap(self._traced)(values), np.float64)
            except Exception:  # It ran on the fitted model, so only tracing can be at fault.
                self._traceable = False
        each = ({path: x[i] for path, x in values.items()} for i in range(len(moves)))
        return np.array([self._function(with_values(self._model, x)) for x in each], np.float64)

    def _traced(self, values: dict[str, Any]) -> Any:
        leaves = [
            jnp.asarray(values[path], x.dtype) if path in values else x
            for path, x, _ in parameters(self._model)
        ]
        model = jax.tree.unflatten(jax.tree.structure(self._model), leaves)
        return jnp.asarray(self._function(model))
