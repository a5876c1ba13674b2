"""Where a single bijector sends a set, which is what makes supports exact."""

import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import same_rank, select
from bijectors.constraints.base import Constraint, Interval
from bijectors.constraints.derived import Image
from bijectors.constraints.invertible import Invertible


def transport(
    bijector: Invertible, region: Constraint, *, inverse: bool, check: bool
) -> Constraint:
    """The image of the part of `region` that the bijector takes."""
    source, target = bijector.domain, bijector.codomain
    if inverse:
        source, target = target, source
    if check and source.covers(region, slack=True) is False:
        name = type(bijector).__name__
        raise ValueError(
            f"{f'The inverse of {name}' if inverse else name} takes only values in {source!r}, but "
            f"would be given all of {region!r}, so the density would not integrate to 1. Use a "
            "base distribution whose support fits, or another bijector."
        )
    ndims_in, ndims_out = bijector._ranks(inverse)
    ndims = max(region.event_ndims - ndims_in, 0) + ndims_out
    # A conditional map's image depends on the condition; its codomain holds all of them.
    if region.covers(source) or bijector.condition_shape is not None:
        return target.over_events(ndims)
    if (
        ndims_in == ndims_out == 0
        and isinstance(region, Interval)
        and isinstance(source, Interval)
        and isinstance(target, Interval)
    ):
        return _map_interval(bijector, region, source, target, inverse).over_events(ndims)
    return Image(region, bijector, inverse=inverse)


def _map_interval(
    bijector: Invertible, region: Interval, source: Interval, target: Interval, inverse: bool
) -> Interval:
    function = bijector.inverse if inverse else bijector.forward
    rising = bijector._increasing(None)

    def end(bound: Any, closed: Any, within: Any, limit: Any) -> tuple[Any, Any]:
        if within is False:
            return limit, False
        mapped = function(select(within, bound, source.safe_point()))
        return select(within, mapped, limit), select(within, closed, False)

    first = end(
        region.low,
        region.low_closed,
        not region._no_low and operator.gt(*same_rank(region.low, source.low)),
        select(rising, target.low, target.high),
    )
    last = end(
        region.high,
        region.high_closed,
        not region._no_high and operator.lt(*same_rank(region.high, source.high)),
        select(rising, target.high, target.low),
    )
    low, low_closed = (select(rising, a, b) for a, b in zip(first, last, strict=True))
    high, high_closed = (select(rising, b, a) for a, b in zip(first, last, strict=True))
    return Interval(low, high, low_closed, high_closed)


def probe_direction(function: Callable[[Any], Array], domain: Interval) -> Array:
    """Whether a monotone elementwise function increases, judged at points of its domain."""
    middle = domain.safe_point()
    near = Interval(middle, domain.high).safe_point()
    rise = function(near) - function(middle)
    # Rounding can hide the rise over a short step, as it does in 1e9 - x.
    far = [jnp.clip(*same_rank(middle + step, domain.low, domain.high)) for step in (-1e9, 1e9)]
    return jnp.where(jnp.abs(rise) > 0, rise > 0, function(far[1]) >= function(far[0]))
