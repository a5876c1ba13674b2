"""Sinh-arcsinh and the hyperbolic functions."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors import constraints
from bijectors.core import Param, param, static
from bijectors.elementwise.base import Increasing
from bijectors.kernels.modulation import soft_clip
from bijectors.math import hyperbolic, sinh_arcsinh
from bijectors.math.elementary import log1m_square


class SinhArcsinh(Increasing):
    """`y = sinh((asinh(x) + skewness) * tailweight)`.

    From Jones and Pewsey (2009), "Sinh-arcsinh distributions". Their ε is `skewness`, and their δ
    is `1 / tailweight`. Far from 0, `y` grows as `|x|` to the power `tailweight`.

    Attributes:
        skewness: Positive values stretch the right tail.
        tailweight: Positive. Above 1 makes both tails heavier, and below 1 lighter.
        rescale: Whether to multiply by `2 / sinh(asinh(2) * tailweight)`, as TensorFlow
            Probability does. With no skew, 2 then stays at 2 whatever the tailweight.

    Examples:
        >>> float(SinhArcsinh(skewness=0.5, tailweight=2.0).forward(1.0))
        7.8901
    """

    skewness: Param = param(default=0.0)
    tailweight: Param = param(constraints.positive, default=1.0)
    rescale: bool = static(default=False, kw_only=True)

    def _validate(self) -> None:
        super()._validate()
        if not isinstance(self.rescale, bool):
            raise TypeError(f"SinhArcsinh: rescale must be True or False, got {self.rescale!r}.")

    def _offset_limits(self) -> dict[str, float]:
        # Both end up in an exponent, where a few stacked layers would overflow.
        return {"skewness": 2.0, "tailweight": 1.0}

    @property
    def _modulated(self) -> Any:
        return None if self.rescale else self._offset_by

    def _offset_by(self, outputs: Array, x: Array, inverse: bool) -> tuple[Array, Array]:
        s, log_t = map(soft_clip, outputs, self._offset_limits().values())
        s, log_t = s + self.skewness, log_t + jnp.log(self.tailweight)
        k = jnp.exp(log_k := -log_t if inverse else log_t)
        y, log_slope = sinh_arcsinh.stretched(x, k, -s if inverse else s * k)
        return y, log_slope + log_k

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return sinh_arcsinh.FORWARD[self.rescale](x, self.skewness, self.tailweight)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return sinh_arcsinh.INVERSE[self.rescale](y, self.skewness, self.tailweight)


class Sinh(Increasing):
    """`y = sinh(x)`.

    Examples:
        >>> float(Sinh().forward(1.0))
        1.175201
    """

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.sinh(x), hyperbolic.log_cosh(x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.asinh(y), -hyperbolic.log_hypot(y)


class Asinh(Increasing):
    """`y = asinh(x)`: linear near 0 and logarithmic far from it.

    Examples:
        >>> float(Asinh().forward(1000.0))
        7.6009
    """

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.asinh(x), -hyperbolic.log_hypot(x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.sinh(y), hyperbolic.log_cosh(y)


class Tanh(Increasing):
    """`y = tanh(x)`, onto (-1, 1).

    In float32 the result rounds to ±1 from about `|x| = 9`, where the inverse is infinite. The
    forward log-det and the derivatives stay right.

    Examples:
        >>> float(Tanh().forward_log_det_jacobian(10.0))
        -18.6137
    """

    codomain = constraints.interval(-1.0, 1.0)

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.tanh(x), -2 * hyperbolic.log_cosh(x)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return hyperbolic.atanh(y), -log1m_square(y)
