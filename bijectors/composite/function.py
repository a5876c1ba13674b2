"""A bijector from a user's function."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from bijectors.constraints import Constraint, real
from bijectors.constraints.base import Interval
from bijectors.core import Bijector, require, static
from bijectors.core.regions import probe_direction
from bijectors.math.roots import Function, solve, value_and_slope


class Lambda(Bijector):
    """`y = forward(x)` for a strictly monotone, elementwise function.

    What is left out is derived. Derivatives respect a `custom_jvp` or `custom_vjp` on `forward`.
    The functions are static: arrays that they close over are not trained, and a `Lambda` cannot be
    saved. For either, subclass `Bijector`.

    Args:
        forward: The function, on arrays.
        inverse: Its inverse. By default a bracketed search finds it to the last bit, in about 40
            evaluations of `forward` (70 in float64), with implicit gradients.
        log_det: `log |forward'(x)|` as a function of `x`. By default it comes from autodiff.
        domain: The interval that `forward` takes.
        codomain: The interval that it reaches.

    Examples:
        >>> x, log_det = Lambda(lambda x: x**3 + x).inverse_and_log_det(2.0)
        >>> float(x), float(log_det)
        (1.0, -1.386294)
    """

    forward_function: Callable[[Array], Array] = static()
    inverse_function: Callable[[Array], Array] | None = static()
    log_det_function: Callable[[Array], Array] | None = static()
    domain: Constraint = static(default=real)
    codomain: Constraint = static(default=real)

    def __init__(
        self,
        forward: Function,
        inverse: Function | None = None,
        log_det: Function | None = None,
        *,
        domain: Constraint = real,
        codomain: Constraint = real,
    ) -> None:
        self.forward_function = forward
        self.inverse_function = inverse
        self.log_det_function = log_det
        self.domain = domain
        self.codomain = codomain

    def _validate(self) -> None:
        for name in ("forward", "inverse", "log_det"):
            function = getattr(self, f"{name}_function")
            if not callable(function) and (function is not None or name == "forward"):
                raise TypeError(f"Lambda: {name} must be a function, got {function!r}.")
        require(self, "domain", self.domain, Interval)
        require(self, "codomain", self.codomain, Interval)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        if self.log_det_function is not None:
            return self.forward_function(x), self.log_det_function(x)
        y, slope = value_and_slope(self.forward_function, x)
        return y, jnp.log(jnp.abs(slope))

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        x = self._solve(y) if self.inverse_function is None else self.inverse_function(y)
        return x, -self._forward_and_log_det(x, None)[1]

    def _solve(self, y: Array) -> Array:
        def function(x: Array) -> Array:
            x = jnp.zeros_like(y) + jnp.asarray(x, y.dtype)
            return jnp.asarray(self.forward_function(x), y.dtype)

        domain = self.domain.hull()
        rising = probe_direction(function, domain)
        return solve(function, y, domain.low, domain.high, domain.safe_point(), rising)
