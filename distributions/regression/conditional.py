"""A distribution whose parameters are functions of the condition."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, cast, compute_dtype
from bijectors.constraints import Constraint, real
from bijectors.constraints.base import is_real
from bijectors.core import require, static
from bijectors.core.arguments import check_key, check_size
from bijectors.core.conditions import checked_condition
from bijectors.core.fields import ParamSpec
from bijectors.core.module import replace_unchecked
from bijectors.parameters import parameters, values_of, with_values
from distributions.composite.stages import final_location_scales
from distributions.distribution import Distribution
from distributions.regression.bases import Bases
from distributions.regression.terms import (
    Term,
    estimates_of,
    is_multiplied,
    kinds_by_path,
    layout_of,
    link_shape,
    moved,
    with_leaves,
)
from distributions.stats.summary import DataSummary
from distributions.trainable import Estimate, LocationScale, Names, Prior, with_start_of


class Conditional(Distribution):
    """`link(θ) = intercept + f(condition)` for each parameter `θ` of any distribution.

    This is the distributional regression of Rigby and Stasinopoulos (2005), "Generalized additive
    models for location, scale and shape". The link is the identity for a real parameter, the
    logarithm for a positive one, and otherwise the map of `unconstrain`. Until it is fitted, the
    model equals its template at every condition.

    | term | `f` | beyond the data |
    |---|---|---|
    | `"constant"` | 0 | |
    | `"linear"` | a slope for each feature, not penalised | goes on |
    | `"spline"` | a curve for each feature, as smooth as `fit` finds the data to be | levels off |
    | `"network"` | a neural network of all the features, stopped early | levels off |

    Args:
        key: A random key, for the weights of a network.
        template: A distribution that takes no condition.
        condition_features: The length of one condition.
        terms: One kind for every parameter, or a dict of kinds by the template's field paths, in
            which a parameter that is left out is constant.
        knots: The most knots of each curve, which bound its detail. The default is 21, and fewer
            with over four features.

    Attributes:
        template: The parameters where `f` is 0, which for lines and curves is their average.

    Examples:
        >>> from distributions import Normal, fit
        >>> model = Conditional(key := jax.random.key(0), Normal(), 1, terms={"loc": "linear"})
        >>> model = fit(key, model, [0.0, 2.0, 4.0, 6.0], condition=[0, 0, 1, 1]).model
        >>> float(model.coefficients()["loc.slope"][0]), float(model.at([2.0]).loc)
        (4.000, 9.000)
    """

    template: Distribution
    terms: dict[str, Term]
    bases: Bases
    condition_features: int = static()

    def __init__(
        self,
        key: Array,
        template: Distribution,
        condition_features: int,
        *,
        terms: str | Mapping[str, str] = "spline",
        knots: int | None = None,
    ) -> None:
        check_key("Conditional", key)
        self.template, self.condition_features = template, condition_features
        self._check_template()
        if knots is None:
            knots = 1 + min(max(80 // condition_features, 4), 20)
        check_size("Conditional", "knots", knots)
        if knots < 2:
            raise ValueError("Conditional: knots must be at least 2, which makes a line.")
        kinds = kinds_by_path(template, terms)
        self.bases = Bases.standard(key, {*kinds.values()}, condition_features, knots)
        self.terms, shapes = {}, self.bases.shapes()
        for path, kind in kinds.items():
            shape, axes = layout_of(template, path)
            self.terms[path] = Term(np.zeros((shapes[kind][1], *shape)), kind, axes)

    def at(self, condition: Any) -> Any:
        """The template with the parameters that it has at each condition, as a batch."""
        return _at(*self._read_condition(condition))

    def coefficients(self) -> dict[str, np.ndarray]:
        """The parameters in float64, under the names that `FitResult.standard_errors` uses.

        A constant parameter has its field path in the template. For one with a linear term,
        `link(θ) = intercept + condition @ slope` in the units of the data and of the condition,
        and the names are such as `"loc.intercept"` and `"loc.slope"`. Any other has only an
        intercept: for a spline, the mean of `link(θ)` over the data.
        """
        found = self._estimates(values_of(self))
        return {name: np.asarray(estimate.value) for name, estimate in found.items()}

    @property
    def columns(self) -> Names | None:
        """If it was fitted to a table of conditions, their names, by which it reads another."""
        return self.condition_columns

    @property
    def batch_shape(self) -> Shape:
        return self.template.batch_shape

    @property
    def event_shape(self) -> Shape:
        return self.template.event_shape

    @property
    def condition_shape(self) -> Shape:
        return (self.condition_features,)

    @property
    def dtype(self) -> np.dtype:
        return self.template.dtype

    @property
    def support(self) -> Constraint:
        support = self.template.support
        if not jax.tree.leaves(support):
            return support
        # With no conditions at all, a bound that follows them is empty.
        none = jax.ShapeDtypeStruct((0, *self.batch_shape, self.condition_features), self.dtype)
        bounds = jax.eval_shape(lambda model, c: jax.tree.leaves(_at(model, c).support), self, none)
        fixed = all(math.prod(bound.shape) for bound in bounds)
        return support if fixed else real.over_events(len(self.event_shape))

    @property
    def _event_pattern(self) -> tuple[int | None, ...]:
        return self.template._event_pattern

    @property
    def _circular(self) -> bool:
        return self.template._circular

    @property
    def _specs(self) -> dict[str, ParamSpec]:
        return {path: spec for path, _, spec in parameters(self.template)}

    def _check_template(self) -> None:
        require(self, "template", self.template, Distribution)
        check_size("Conditional", "condition_features", self.condition_features)
        if self.template.condition_shape is not None:
            raise ValueError("Conditional: the template must not take a condition of its own.")

    def _validate(self) -> None:
        self._check_template()
        require(self, "bases", self.bases, Bases)
        require(self, "terms", self.terms, dict)
        shapes = self.bases.shapes()
        for path, term in self.terms.items():
            require(self, f"terms[{path!r}]", term, Term)
            kinds_by_path(self.template, {path: term.kind})
            features, size = shapes.get(term.kind, (0, 0))
            shape, axes = layout_of(self.template, path)
            found = features, term.weights.shape, term.axes
            if found != (self.condition_features, (size, *shape), axes):
                raise ValueError(f"Conditional: the term for {path!r} does not fit the template.")

    def _at(self, condition: Array) -> Distribution:
        functions = {kind: getattr(self.bases, kind)(condition) for kind in self.bases.shapes()}
        new, locations = {}, {pair.location for pair in final_location_scales(self.template)}
        for path, value, spec in parameters(self.template):
            if (term := self.terms.get(path)) is None:
                continue
            own = functions[term.kind]
            if term.kind == "spline" and path not in locations and self.bases.spline:
                own = self.bases.spline.without_long_lines(own)
            new[path] = moved(value, spec, term(own))
        return with_leaves(self.template, new)

    def _log_prob(self, value: Array, condition: Array) -> Array:
        return self._guarded_log_prob(value, condition)

    def _guarded_log_prob(self, value: Array, condition: Any) -> Array:
        return self._at(condition)._guarded_log_prob(value, None)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array) -> Array:
        return self._at(condition)._sample(key, shape, dtype, None)

    def _sample_and_log_prob(
        self, key: Array, shape: Shape, dtype: DTypeLike, condition: Array
    ) -> tuple[Array, Array]:
        return self._at(condition)._sample_and_log_prob(key, shape, dtype, None)

    def _tail(self, value: Array, upper: Any, condition: Array) -> Array:
        return self._guarded_tail(value, upper, False, condition)

    def _log_tail(self, value: Array, upper: Any, condition: Array) -> Array:
        return self._guarded_tail(value, upper, True, condition)

    def _guarded_tail(self, value: Array, upper: Any, log: bool, condition: Any) -> Array:
        return self._at(condition)._guarded_tail(value, upper, log, None)

    def _quantile(self, p: Array, upper: Any, condition: Array) -> Array:
        return self._at(condition)._quantile(p, upper, None)

    def _statistic(self, name: str, condition: Array) -> Any:
        return self._at(condition)._statistic(name, None)

    def _line(self, shape: Shape, dtype: DTypeLike, condition: Array) -> Any:
        return self._at(condition)._line(shape, dtype, None)

    def _landmarks(self, shape: Shape, dtype: DTypeLike, condition: Array) -> Array:
        return self._at(condition)._landmarks(shape, dtype, None)

    def _typical(self, shape: Shape, dtype: DTypeLike, condition: Array) -> Array:
        return self._at(condition)._typical(shape, dtype, None)

    # Fitting

    def _readouts(self) -> list[str]:
        return [f"terms.{path}.weights" for path in self.terms]

    def _location_scales(self) -> list[LocationScale]:
        """The template's, and the weights of a location's term, which change as a scale does."""
        specs, pairs = self._specs, []
        for pair in final_location_scales(self.template):
            if pair.scale in self.terms and not is_multiplied(specs[pair.scale]):
                return []
            pairs.append(pair.within("template."))
            if pair.location in self.terms:
                if not is_real(specs[pair.location].constraint):
                    return []
                pairs.append(LocationScale(pairs[-1].location, f"terms.{pair.location}.weights"))
        return pairs

    def _start(self, summary: DataSummary) -> Self:
        """New bases for terms that are 0, and the template's start on a line's residuals."""
        learned = {term.kind for term in self.terms.values() if np.asarray(term.weights).any()}
        model, pairs = self, final_location_scales(self.template)
        if kinds := {*self.bases.shapes()} - learned:
            model = replace_unchecked(self, bases=self.bases.placed(kinds, summary))
        location = pairs[0].location if len(pairs) == 1 and is_real(self.template.support) else None
        path, term = f"terms.{location}.weights", self.terms.get(location or "")
        linear = term and term.kind == "linear" and term.weights.shape[1:] == summary.data.shape[1:]
        linear = linear and summary.weights.ndim == 1 and path not in summary.frozen
        if linear and model.bases.linear and summary.rule == "mean":
            weights, residuals = model.bases.linear.least_squares(summary)
            model, summary = with_values(model, {path: weights}), replace(summary, data=residuals)
        return with_start_of(model, self._parts()[0], replace(summary, condition=None))

    def _prior(self) -> dict[str, Prior]:
        """Those of the splines and, with them, of the shapes beside a location and a scale."""
        groups = {
            f"terms.{path}.weights": self.bases.spline.prior_labels(term.weights.shape[1:])
            for path, term in self.terms.items()
            if self.bases.spline and term.kind == "spline"
        }
        placing = {path for pair in final_location_scales(self.template) for path in pair[:2]}
        if groups and placing:
            for path, value, spec in parameters(self.template):
                if path not in placing:
                    groups[f"template.{path}"] = np.full(link_shape(value, spec), -1)
        # Beside a network the precisions stay at 1, and early stopping does the rest.
        return {path: Prior(1.0 * (labels >= 0), labels) for path, labels in groups.items()}

    def _estimates(self, values: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
        found: dict[str, Estimate] = {}
        for path, spec in self._specs.items():
            if spec.trainable:
                found |= estimates_of(path, spec, self.terms.get(path), values)
        return found


@functools.partial(jax.jit, inline=True)
@jax.numpy_rank_promotion("allow")
def _at(model: Conditional, condition: Array | None) -> Distribution:
    dtype = compute_dtype(model.dtype if condition is None else condition.dtype)
    checked: Any = checked_condition(model, condition, dtype)
    return cast(model, dtype)._at(checked)
