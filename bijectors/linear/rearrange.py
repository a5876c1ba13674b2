"""Bijectors that only move numbers about, and so have a log-det of 0."""

import math
from collections.abc import Sequence
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import (
    Numbers,
    Shape,
    check_event_shape,
    is_traced,
    reshape_event,
    split_shape,
)
from bijectors.constraints.base import Constraint, Interval
from bijectors.core import Bijector, Indices, static
from bijectors.core.module import fields_of


class Rearrangement(Bijector):
    """A bijector under which a box stays a box."""

    @property
    def event_ndims_in(self) -> int:
        return 1

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        if not isinstance(region, Interval) or any(map(np.ndim, region._flatten()[0])):
            return super()._transport(region, inverse=inverse, check=check)
        ndims_in, ndims_out = self._ranks(inverse)
        return Interval(*region._flatten()[0]).over_events(
            max(region.event_ndims - ndims_in, 0) + ndims_out
        )


class Permute(Rearrangement):
    """`y[i] = x[permutation[i]]`, along the last axis.

    Examples:
        >>> Permute([2, 0, 1]).forward([10.0, 20.0, 30.0]).tolist()
        [30.0, 10.0, 20.0]
    """

    permutation: Indices = static()

    def __init__(self, permutation: Numbers | Indices) -> None:
        self.permutation = cast(Indices, permutation)  # Converted as it is checked.

    @property
    def _event_shape(self) -> Shape:
        return (len(self.permutation),)

    def _check(self) -> None:
        if is_traced(self.permutation):
            raise TypeError("Permute: permutation is part of the structure, so pass a NumPy array.")
        order = np.asarray(self.permutation)
        if (
            order.ndim != 1
            or order.dtype.kind not in "iu"
            or (np.sort(order) != np.arange(len(order))).any()
        ):
            raise ValueError(
                f"Permute: permutation must hold each integer from 0 to n - 1 once, got {order}."
            )
        self.permutation = Indices(order)
        super()._check()

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return x[..., self.permutation.array], 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return y[..., np.argsort(self.permutation.array)], 0.0


class Reverse(Rearrangement):
    """`y = x[::-1]`, along a last axis of any length.

    Examples:
        >>> Reverse().forward([1.0, 2.0, 3.0]).tolist()
        [3.0, 2.0, 1.0]
    """

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return jnp.flip(x, -1), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return jnp.flip(y, -1), 0.0


class Reshape(Rearrangement):
    """Events of `in_shape` as events of `out_shape`, in row-major order.

    Examples:
        >>> Reshape((4,), (2, 2)).forward([1.0, 2.0, 3.0, 4.0]).tolist()
        [[1.0, 2.0], [3.0, 4.0]]
    """

    in_shape: Shape = static()
    out_shape: Shape = static()

    def __init__(self, in_shape: int | Sequence[int], out_shape: int | Sequence[int]) -> None:
        shapes: list[Any] = [(s,) if np.ndim(s) == 0 else s for s in (in_shape, out_shape)]
        self.in_shape, self.out_shape = shapes

    @property
    def event_ndims_in(self) -> int:
        return len(self.in_shape)

    @property
    def event_ndims_out(self) -> int:
        return len(self.out_shape)

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, self.in_shape)
        return split_shape(shape, len(self.in_shape))[0] + self.out_shape

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        check_event_shape(self, shape, self.out_shape)
        return split_shape(shape, len(self.out_shape))[0] + self.in_shape

    def _validate(self) -> None:
        for name, shape in fields_of(self).items():
            if not isinstance(shape, tuple) or any(type(n) is not int or n < 1 for n in shape):
                raise ValueError(f"Reshape: {name} must hold positive integers, got {shape!r}.")
        if math.prod(self.in_shape) != math.prod(self.out_shape):
            raise ValueError(
                f"Reshape: in_shape {self.in_shape} and out_shape {self.out_shape} must hold the "
                "same number of elements."
            )

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return reshape_event(x, len(self.in_shape), self.out_shape), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return reshape_event(y, len(self.out_shape), self.in_shape), 0.0
