"""Checks for bijectors of your own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, as_float, broadcast_batches, compute_dtype, split_shape
from bijectors.composite import Inverse
from bijectors.constraints import Constraint
from bijectors.constraints.derived import Blocks
from bijectors.core import Bijector
from bijectors.core.conditions import as_condition, condition_batch_shape
from bijectors.elementwise import Identity
from bijectors.parameters import unconstrain
from bijectors.supports import biject_to

__all__ = ["check_bijector"]

_RTOL = 1e-6
_STEP = 1e-6
_INPUT = "the input"
_MIXTURE = -1  # In place of the number of a coordinate.


def check_bijector(bijector: Bijector, x: Numbers, *, condition: Numbers | None = None) -> None:
    """Raise an `AssertionError` that says what is wrong, unless `bijector` is consistent at `x`.

    It checks, in float64 whatever JAX's setting, the round trip, both log-dets against a dense
    Jacobian, and the gradients of both directions, by the input and by each trainable parameter,
    against finite differences. Give it a few ordinary points, and parameters away from their
    defaults: where a map saturates, even a right one has no inverse in floating point.

    Examples:
        >>> from bijectors import Lambda
        >>> check_bijector(Lambda(lambda x: 2 * x), [0.5, -1.0])
        >>> check_bijector(Lambda(lambda x: 2 * x, inverse=lambda y: y / 3), [0.5, -1.0])
        Traceback (most recent call last):
        AssertionError: Lambda: inverse(forward(x)) is not x...
    """
    x = as_float(x)
    x = x.astype(compute_dtype(x.dtype))
    _check(bijector, "x is not in the domain", bijector.domain.contains(x), True)
    # Points on a manifold are widened in free coordinates, or they would be off it in float64.
    free = _chart(bijector.domain).inverse(x)
    raw, build = unconstrain(bijector)
    batch = broadcast_batches(
        bijector,
        split_shape(x.shape, bijector.event_ndims_in)[0],
        bijector.batch_shape,
        condition_batch_shape(bijector, as_condition(condition)),
    )
    with jax.enable_x64(True):
        wide = (free, raw, build, as_condition(condition))
        free, raw, build, given = jax.tree.map(lambda a: np.asarray(a, np.float64), wide)
        event = split_shape(free.shape, free.ndim - x.ndim + bijector.event_ndims_in)[1]
        inputs = {_INPUT: np.broadcast_to(free, batch + event), **raw}

        def measure(inverse: bool, inputs: dict[str, Any], row: int = _MIXTURE) -> _Measured:
            return jax.device_get(_measure(build, inputs, given, row, inverse))

        there = measure(False, inputs)
        _check(bijector, "forward(x) is not in the codomain", there.inside, True)
        outputs = inputs | {_INPUT: there.free_result}
        back = measure(True, outputs)
        _check(bijector, "inverse(forward(x)) is not x", back.result, there.point)
        _check_gradients(bijector, "forward", functools.partial(measure, False), inputs)
        dense = _dense_log_det(functools.partial(measure, False, inputs), there)
        _check(bijector, "the log-det is not the Jacobian's", there.log_det, dense)
        problem = "the inverse log-det is not minus the forward one"
        _check(bijector, problem, back.log_det, -there.log_det)
        _check_gradients(bijector, "inverse", functools.partial(measure, True), outputs)


def _check(bijector: Bijector, problem: str, got: Any, expected: Any) -> None:
    got, expected = np.broadcast_arrays(np.asarray(got, float), np.asarray(expected, float))
    wrong = ~(np.isfinite(expected) & (np.abs(got - expected) <= _RTOL * (1 + np.abs(expected))))
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{type(bijector).__name__}: {problem}: got {got[index]:.9g}, expected "
            f"{expected[index]:.9g} at index {index} ({wrong.sum()} of {wrong.size} are wrong)."
        )


def _chart(region: Constraint) -> Bijector:
    """A map onto `region` from coordinates that can all be varied."""
    return biject_to(region) if type(region).event_ndims else Identity()


def _free_coordinates(region: Constraint, x: Array) -> tuple[Array, Any]:
    """The coordinates of one event that densities refer to, and the log-volume per unit of them."""
    if isinstance(region, Blocks):
        values, volumes = zip(*(_free_coordinates(*pair) for pair in region._pairs(x)), strict=True)
        return jnp.concatenate(values), sum(volumes)
    if region._name == "hyperboloid":
        return x[..., 1:].ravel(), -jnp.log(x[..., 0]).sum()
    if region._name == "zero_sum":  # By area on the plane.
        return x[..., :-1].ravel(), np.prod(x.shape[:-1]) * np.log(x.shape[-1]) / 2
    if region._name == "simplex":
        return x[..., :-1].ravel(), 0.0
    if region._name in ("lower_cholesky", "corr_cholesky"):
        rows, columns = np.tril_indices(x.shape[-1], -(region._name == "corr_cholesky"))
        return x[..., rows, columns].ravel(), 0.0
    return x.ravel(), 0.0


class _Measured(NamedTuple):
    """One direction of a bijector at a batch of points."""

    point: Any
    result: Any
    log_det: Any
    inside: Any  # Whether the result is in the set that the bijector declares.
    free_result: Any
    coordinates: Any  # For each event, those of the point and then those of the result.
    log_volume_ratio: Any  # Per unit of those coordinates, at the result over at the point.
    mixture: Any  # A fixed random mixture of the result and the log-det.
    size: Any  # Of the mixture's terms.
    gradients: Any = None


@functools.partial(jax.jit, static_argnums=4)
def _measure(
    build: Any, inputs: dict[str, Any], condition: Array | None, row: int, inverse: bool
) -> _Measured:
    """With the gradients of the mixture, or of one coordinate. So each direction compiles once."""

    def run(inputs: dict[str, Any]) -> tuple[Array, _Measured]:
        bijector = build({path: raw for path, raw in inputs.items() if path != _INPUT})
        bijector = Inverse(bijector) if inverse else bijector
        source, target = bijector.domain, bijector.codomain
        x = _chart(source).forward(inputs[_INPUT])
        y, log_det = bijector.forward_and_log_det(x, condition=condition)
        terms = jnp.concatenate([y.ravel(), log_det.ravel()])
        terms *= np.random.default_rng(0).uniform(0.5, 1.5, terms.shape)
        mixture = terms.sum()
        found = _Measured(x, y, log_det, None, None, None, None, mixture, jnp.abs(terms).sum())
        if inverse:
            return mixture, found

        def by_event(region: Constraint, value: Array) -> tuple[Array, Array]:
            events = value.reshape(log_det.size, *value.shape[log_det.ndim :])
            return jax.vmap(lambda event: _free_coordinates(region, event))(events)

        (before, volume_before), (after, volume_after) = by_event(source, x), by_event(target, y)
        coordinates = jnp.concatenate([before, after], 1)
        return jnp.where(row == _MIXTURE, mixture, coordinates[:, row].sum()), found._replace(
            inside=target._admits(y),
            free_result=_chart(target).inverse(jax.lax.stop_gradient(y)),
            coordinates=coordinates,
            log_volume_ratio=volume_after - volume_before,
        )

    gradients, found = jax.grad(run, has_aux=True)(inputs)
    return found._replace(gradients=gradients)


def _dense_log_det(measure_row: Callable[[int], _Measured], found: _Measured) -> np.ndarray:
    """`log |det|` of the dense Jacobian of each event, from free coordinates on both sides."""
    events, rows = found.coordinates.shape
    size = found.gradients[_INPUT].size // events
    if rows != 2 * size:
        raise ValueError(
            f"check_bijector: {size} free coordinates are mapped to {rows - size}. Declare the "
            "constraint that the output meets as `codomain`."
        )
    gradients = [measure_row(row).gradients[_INPUT].reshape(events, size) for row in range(rows)]
    before, after = (np.linalg.slogdet(part)[1] for part in np.split(np.stack(gradients, 1), 2, 1))
    return (after - before + found.log_volume_ratio).reshape(found.log_det.shape)


def _check_gradients(
    bijector: Bijector, direction: str, measure: Callable[..., _Measured], inputs: dict[str, Any]
) -> None:
    middle, random = measure(inputs), np.random.default_rng(1)
    for name, value in inputs.items():
        step = random.uniform(0.5, 1.5, value.shape) * (np.abs(value) + 0.01)
        terms = middle.gradients[name] * step
        moved = {h: np.asarray(value + h * step) for h in (_STEP, -_STEP)}
        # At a kink the two sides differ, and the gradient may be either.
        sides = sorted(
            (measure(inputs | {name: there}).mixture - middle.mixture) / h
            for h, there in moved.items()
        )
        margin = 1e-4 * np.abs(terms).sum() + 1e-8 * middle.size
        if not sides[0] - margin <= terms.sum() <= sides[1] + margin:
            raise AssertionError(
                f"{type(bijector).__name__}: the gradient of {direction}_and_log_det by {name} is "
                f"{terms.sum():.9g} along a test direction, but finite differences give "
                f"{np.mean(sides):.9g}."
            )
