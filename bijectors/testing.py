"""Checks for bijectors of your own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, as_float, cast, compute_dtype, split_shape
from bijectors.composite import Inverse
from bijectors.constraints import Constraint
from bijectors.constraints.derived import Blocks
from bijectors.core import Bijector
from bijectors.core.conditions import as_condition
from bijectors.elementwise import Identity
from bijectors.parameters import unconstrain
from bijectors.supports import biject_to

__all__ = ["check_bijector"]

_RTOL = 1e-6
_STEP = 1e-6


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
    with jax.enable_x64(True):
        wide = (free, raw, build, as_condition(condition))
        free, raw, build, given = jax.tree.map(lambda a: np.asarray(a, np.float64), wide)
        found = jax.device_get(_measure(build, raw, free, given))
        _check(bijector, "forward(x) is not in the codomain", found["in_codomain"], True)
        _check(bijector, "inverse(forward(x)) is not x", found["back"], found["x"])
        _check(bijector, "the log-det is not the Jacobian's", found["log_det"], found["dense"])
        _check(
            bijector,
            "the inverse log-det is not minus the forward one",
            found["inverse_log_det"],
            -found["log_det"],
        )
        for inverse, point in ((False, free), (True, found["free_y"])):
            _check_gradients(bijector, build, {"the input": point, **raw}, given, inverse)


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


def _log_volume(
    function: Callable[[Array], Array], region: Constraint, free: Array, batch: tuple[int, ...]
) -> Array:
    """`log |det|` of the dense Jacobian of `function` for each event, into `region`."""
    count = int(np.prod(batch))

    def coordinates(flat: Array) -> tuple[Array, Any]:
        value = function(flat.reshape(free.shape))
        events = value.reshape(count, *value.shape[len(batch) :])
        return jax.vmap(lambda event: _free_coordinates(region, event))(events)

    value, pull_back, volume = jax.vjp(coordinates, free.reshape(count, -1), has_aux=True)
    rows = jax.vmap(lambda unit: pull_back(jnp.broadcast_to(unit, value.shape))[0], out_axes=1)
    jacobian = rows(jnp.eye(value.shape[1]))
    if jacobian.shape[1] != jacobian.shape[2]:
        raise ValueError(
            f"check_bijector: {jacobian.shape[2]} free coordinates are mapped to "
            f"{jacobian.shape[1]}. Declare the constraint that the output meets as `codomain`."
        )
    return (jnp.linalg.slogdet(jacobian)[1] + volume).reshape(batch)


@jax.jit
def _measure(build: Any, raw: Any, free: Array, condition: Array | None) -> dict[str, Array]:
    bijector = build(raw)
    chart = _chart(bijector.domain)
    x = chart.forward(free)
    y, log_det = bijector.forward_and_log_det(x, condition=condition)
    back, inverse_log_det = bijector.inverse_and_log_det(y, condition=condition)
    batch = log_det.shape
    event = split_shape(free.shape, free.ndim - x.ndim + bijector.event_ndims_in)[1]
    free = jnp.broadcast_to(free, batch + event)
    dense = _log_volume(
        lambda free: bijector.forward(chart.forward(free), condition=condition),
        bijector.codomain,
        free,
        batch,
    ) - _log_volume(chart.forward, bijector.domain, free, batch)
    return {
        "x": x,
        "back": back,
        "log_det": log_det,
        "inverse_log_det": inverse_log_det,
        "dense": dense,
        "in_codomain": bijector.codomain._admits(y),
        "free_y": _chart(bijector.codomain).inverse(y),
    }


def _summary(
    build: Any, inputs: Any, condition: Array | None, inverse: bool
) -> tuple[Array, Array]:
    """A fixed random mixture of the outputs, and the size of its terms."""
    bijector = build({path: raw for path, raw in inputs.items() if path != "the input"})
    bijector = Inverse(bijector) if inverse else bijector
    x = _chart(bijector.domain).forward(inputs["the input"])
    outputs = bijector.forward_and_log_det(x, condition=condition)
    terms = jnp.concatenate([output.ravel() for output in outputs])
    terms *= np.random.default_rng(0).uniform(0.5, 1.5, terms.shape)
    return terms.sum(), jnp.abs(terms).sum()


_summary_and_gradient = jax.jit(
    jax.value_and_grad(_summary, argnums=1, has_aux=True), static_argnums=3
)


def _check_gradients(
    bijector: Bijector, build: Any, inputs: dict[str, Any], condition: Any, inverse: bool
) -> None:
    def evaluate(changes: dict[str, Any]) -> Any:
        changed = cast(inputs | changes, np.float64)
        return jax.device_get(_summary_and_gradient(build, changed, condition, inverse))

    (middle, size), gradients = evaluate({})
    random = np.random.default_rng(1)
    for name, value in inputs.items():
        direction = random.uniform(0.5, 1.5, value.shape) * (np.abs(value) + 0.01)
        terms = gradients[name] * direction
        ahead, behind = (evaluate({name: value + h * direction})[0][0] for h in (_STEP, -_STEP))
        # At a kink the two sides differ, and the gradient may be either.
        sides = sorted([(ahead - middle) / _STEP, (middle - behind) / _STEP])
        margin = 1e-4 * np.abs(terms).sum() + 1e-8 * size
        if not sides[0] - margin <= terms.sum() <= sides[1] + margin:
            raise AssertionError(
                f"{type(bijector).__name__}: the gradient of "
                f"{'inverse' if inverse else 'forward'}_and_log_det by {name} is {terms.sum():.9g} "
                f"along a test direction, but finite differences give {np.mean(sides):.9g}."
            )
