"""How one parameter of a template moves with the condition."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import nonzero, positive, real
from bijectors.constraints.base import is_real
from bijectors.core import Module, Param, param, static
from bijectors.core.fields import ParamSpec
from bijectors.parameters import free_paths, from_raw, parameters, to_raw
from distributions.distribution import Distribution
from distributions.numerics.pulling import host_float64
from distributions.regression.covariates import Covariates
from distributions.trainable import Estimate

KINDS = ("constant", "linear", "spline", "network")
_MOST_PADDING = 4


class Term(Module):
    """A weighted sum of the functions of a basis, which is added to a parameter's link.

    Attributes:
        weights: One row for each function, of the shape of the parameter's link.
        kind: Which basis. The functions of a "level" term are the indicators of all the levels.
        axes: How many axes follow the batch in the parameter's link, when it has the whole batch.
    """

    weights: Param = param()
    kind: str = static()
    axes: int = static()

    def __call__(self, functions: Array) -> Array:
        functions = jnp.expand_dims(functions, range(-1 - self.axes, -1))
        weights = jnp.moveaxis(self.weights, 0, -1)
        return jnp.einsum("...k,...k->...", functions, weights, precision="highest")

    def of_levels(self, rows: Array) -> Array:
        """The sum of some rows of the weights, which indicators would give at a far higher cost."""
        rows = jnp.expand_dims(rows, range(-1 - self.axes, -1))
        weights = jnp.moveaxis(self.weights, 0, -1)
        rows, weights = (jnp.array(x, ndmin=max(rows.ndim, weights.ndim)) for x in (rows, weights))
        return jnp.take_along_axis(weights, rows, -1, mode="clip").sum(-1)


def kinds_by_path(template: Distribution, terms: Any) -> dict[str, str]:
    """The `terms` argument as the kind of each parameter that is not constant."""
    paths = free_paths(template)
    if not isinstance(terms, str | Mapping):
        raise TypeError(f"Conditional: terms must be one of {KINDS} or a dict, got {terms!r}.")
    chosen = dict.fromkeys(paths, terms) if isinstance(terms, str) else terms
    for path, kind in chosen.items():
        if path not in paths:
            raise ValueError(
                f"Conditional: terms names {path!r}, but the parameters of this "
                f"{type(template).__name__} that can follow a condition are {list(paths)}."
            )
        if kind not in KINDS:
            raise ValueError(f"Conditional: a term must be one of {KINDS}, got {kind!r}.")
    return {path: kind for path, kind in chosen.items() if kind != "constant"}


def link_shape(value: Any, spec: ParamSpec) -> Shape:
    """The shape of a parameter once it is unconstrained."""
    if not spec.constraint.event_ndims:
        return value.shape
    return jax.eval_shape(lambda x: to_raw(x, spec.constraint), value).shape


def layout_of(template: Distribution, path: str) -> tuple[Shape, int]:
    """The shape of a parameter's link, and the `axes` of its term.

    A parameter may broadcast along more than the batch, as one scale does over a mixture's
    components. Given a new axis far ahead of its own, the template's batch shows how many.
    """
    value, spec = next((value, spec) for name, value, spec in parameters(template) if name == path)
    shape, batch = link_shape(value, spec), template.batch_shape
    padding = _MOST_PADDING + len(batch)
    wide = np.broadcast_to(np.float32(1), (2, *[1] * padding, *value.shape))
    widened = with_leaves(template, {path: wide}).batch_shape
    if widened[:1] == (2,) and (spare := len(widened) - len(batch) - 1) >= 0:
        return shape, padding - spare + len(shape) - len(batch)
    raise ValueError(
        f"Conditional: {path!r} takes no batch axes, so it cannot follow the condition. Name the "
        "parameters that should in a dict, as in terms={'loc': 'spline'}."
    )


def with_leaves(template: Distribution, new: Mapping[str, Any]) -> Distribution:
    """`template`, unchecked, with some parameters replaced by arrays of any shape."""
    leaves = [new.get(path, value) for path, value, _ in parameters(template)]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def is_multiplied(spec: ParamSpec) -> bool:
    """Whether a term multiplies the parameter, so that its weights do not depend on the units."""
    triangular = spec.role == "scale" and spec.constraint.event_ndims == 2
    return triangular or spec.constraint in (positive, nonzero)


def moved(value: Array, spec: ParamSpec, change: Array) -> Array:
    """The parameter whose link is `change` beyond that of `value`."""
    if not is_multiplied(spec):
        return from_raw(to_raw(value, spec.constraint) + change, spec.constraint, value)
    if spec.constraint.event_ndims:
        factor = from_raw(change, spec.constraint, jnp.ones_like(value))
        return jnp.matmul(value, factor, precision="highest")
    return value * jnp.exp(change)


def estimates_of(
    path: str,
    spec: ParamSpec,
    terms: Mapping[str, Term],
    covariates: Covariates,
    values: Mapping[str, np.ndarray],
) -> dict[str, Estimate]:
    """What to report of one parameter of the template, given all those of the `Conditional`.

    `terms` are the parameter's own, by the paths of their weights.
    """
    value, found = values[f"template.{path}"], {}
    if not terms:
        return {path: Estimate(value, spec.constraint)}
    intercept = _link(value, spec, next(iter(terms.values())).weights.shape[1:])
    logged = is_multiplied(spec) and not spec.constraint.event_ndims
    scale = "" if is_real(spec.constraint) else "log" if logged else "unconstrained"
    for at, term in terms.items():
        if term.kind == "linear":
            slope = np.tensordot(values["bases.linear.whitening"], values[at], 1)
            intercept = intercept - np.tensordot(values["bases.linear.center"], slope, 1)
            found[f"{path}.slope"] = Estimate(slope, real, scale, covariates.contrast_names())
        if term.kind == "level":  # The data tells only how the levels of a factor differ.
            ends = np.cumsum([len(factor.levels) for factor in covariates.factors])
            parts = np.split(values[at], ends[:-1])
            intercept = intercept + sum(part.mean(0) for part in parts)
            effect = np.concatenate([part - part.mean(0) for part in parts])
            found[f"{path}.effect"] = Estimate(effect, real, scale, covariates.level_names())
    return {f"{path}.intercept": Estimate(intercept, real, scale)} | found


def _link(value: np.ndarray, spec: ParamSpec, shape: Shape) -> np.ndarray:
    """In float64, the number that a term's sum is added to."""
    if is_real(spec.constraint):
        return value
    if is_multiplied(spec):
        return np.zeros(shape) if spec.constraint.event_ndims else np.log(np.abs(value))
    with host_float64():
        return np.asarray(to_raw(jnp.asarray(value), spec.constraint))
