"""A distribution whose parameters are functions of the condition."""

import functools
import math
import numbers
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, cast, compute_dtype
from bijectors.constraints import Constraint, real
from bijectors.constraints.base import is_real
from bijectors.core import require, static
from bijectors.core.arguments import check_key, check_size
from bijectors.core.conditions import checked_condition
from bijectors.core.fields import ParamSpec, recorded
from bijectors.core.module import replace_unchecked
from bijectors.parameters import parameters, values_of, with_values
from distributions.columns import names_of
from distributions.composite.stages import final_location_scales
from distributions.distribution import Distribution
from distributions.regression.bases import Bases
from distributions.regression.covariates import (
    Covariates,
    Declared,
    Level,
    by_position,
    check_declared,
    declared_by,
)
from distributions.regression.products import pair_count, room_for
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

# The cost of a fit grows as the square of its numbers, and then as their cube.
_MOST_EFFECTS, _MOST_PRODUCTS = 2000, 800
_FIELDS = {
    "terms": ("linear", "spline", "network"),
    "effects": ("level",),
    "interactions": ("product",),
}


class Conditional(Distribution):
    """`link(θ) = intercept + f(condition)` for each parameter `θ` of any distribution.

    This is the distributional regression of Rigby and Stasinopoulos (2005), "Generalized additive
    models for location, scale and shape". The link is the identity for a real parameter, the
    logarithm for a positive one, and otherwise the map of `unconstrain`. Until it is fitted, the
    model equals its template at every condition.

    | term | `f` | beyond the data |
    |---|---|---|
    | `"constant"` | 0 | |
    | `"linear"` | a slope for each number and each level but the first, not penalised | goes on |
    | `"spline"` | curves, effects of levels and interactions, as the data supports | levels off |
    | `"network"` | a neural network of all the features, stopped early | levels off |

    Args:
        key: A random key, for the weights of a network.
        template: A distribution that takes no condition.
        condition_features: The length of one condition, or a table of the covariates. Of a table,
            the model keeps the names, and the levels of its text, category and boolean columns.
        terms: One kind for every parameter, or a dict of kinds by the template's field paths, in
            which a parameter that is left out is constant.
        knots: The most knots of each curve, which bound its detail. The default is 21, and fewer
            with over four columns of numbers.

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
    covariates: Declared | None = recorded(init=False)
    effects: dict[str, Term] | None = field(default=None, init=False)
    interactions: dict[str, Term] | None = field(default=None, init=False)

    def __init__(
        self,
        key: Array,
        template: Distribution,
        condition_features: Any,
        *,
        terms: str | Mapping[str, str] = "spline",
        knots: int | None = None,
    ) -> None:
        check_key("Conditional", key)
        require(self, "template", template, Distribution)
        kinds = kinds_by_path(template, terms)
        if not isinstance(condition_features, numbers.Number | str | list | tuple | None):
            unused = {*kinds.values()} <= {"spline"}  # Only a prior can speak for no rows.
            declared = declared_by(condition_features, unused=unused)
            # Numbers that go by their positions are no more than a count.
            self.covariates = None if declared == by_position(len(declared)) else declared
            condition_features = len(declared)
        self.template, self.condition_features = template, condition_features
        self._check_template()
        covariates = self._inputs
        if knots is None:
            knots = 1 + min(max(80 // max(len(covariates.numeric), 1), 4), 20)
        check_size("Conditional", "knots", knots)
        if knots < 2:
            raise ValueError("Conditional: knots must be at least 2, which makes a line.")

        layouts = {path: layout_of(template, path) for path in kinds}
        widths = {path: math.prod(layouts[path][0]) for path in kinds if kinds[path] == "spline"}
        # It takes many rows to tell a shape, so the detail goes to the location and the scale.
        placing = {path: x for path, x in widths.items() if path in self._placing} or widths
        few = covariates.level_count * sum(widths.values()) <= _MOST_EFFECTS // 2
        grouped = widths if few else placing
        others = sum(math.prod(layouts[path][0]) for path in kinds if kinds[path] == "linear")
        _refuse_many_levels(covariates, max(sum(grouped.values()), 3 * others, 2))
        room = 0
        if placing and "network" not in kinds.values():
            room = room_for(covariates, knots, _MOST_PRODUCTS // sum(placing.values()))
        self.bases = Bases.standard(key, {*kinds.values()}, covariates, knots, room)
        sizes = self.bases.sizes(covariates)

        def zeros(chosen: Mapping[str, str]) -> dict[str, Term]:
            return {
                path: Term(np.zeros((sizes[kind], *layouts[path][0])), kind, layouts[path][1])
                for path, kind in chosen.items()
                if kind in sizes
            }

        self.terms = zeros(kinds)
        self.effects = zeros(dict.fromkeys(grouped, "level")) or None
        self.interactions = zeros(dict.fromkeys(placing, "product")) or None

    def at(self, condition: Any) -> Any:
        """The template with the parameters that it has at each condition, as a batch."""
        return _at(*self._read_condition(condition))

    def coefficients(self) -> dict[str, np.ndarray]:
        """The parameters in float64, under the names that `FitResult.standard_errors` uses.

        A constant parameter has its field path in the template. For one with a linear term,
        `link(θ) = intercept + condition @ slope` in the units of the data and of the condition,
        and the names are such as `"loc.intercept"` and `"loc.slope"`. With a spline, the intercept
        is the mean of `link(θ)` over the data, with each factor's levels counted equally, and
        `"loc.effect"` has what each level adds to it, in the order of `levels`.
        """
        found = self._estimates(values_of(self))
        return {name: np.asarray(estimate.value) for name, estimate in found.items()}

    @property
    def columns(self) -> Names | None:
        """If it was built from or fitted to a table, the names by which it reads another."""
        return names_of(self, "condition_columns")

    @property
    def levels(self) -> dict[str | int, tuple[Level, ...]]:
        """Those of each text, category or boolean column."""
        return {name: levels for name, levels in self.covariates or () if levels is not None}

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

    @property
    def _placing(self) -> set[str]:
        """The paths of the template's locations and scales."""
        return {path for pair in final_location_scales(self.template) for path in pair[:2] if path}

    @property
    def _covariates(self) -> Covariates | None:
        return None if self.covariates is None else Covariates(self.covariates)

    @property
    def _inputs(self) -> Covariates:
        """The covariates, which without a table are numbers that go by their positions."""
        return Covariates(self.covariates or by_position(self.condition_features))

    def _terms_of(self, path: str) -> dict[str, Term]:
        """All that move one parameter, by the paths of their weights."""
        each = ((name, getattr(self, name) or {}) for name in _FIELDS)
        return {f"{name}.{path}.weights": terms[path] for name, terms in each if path in terms}

    @property
    def _all_terms(self) -> dict[str, Term]:
        return {at: term for path in self._specs for at, term in self._terms_of(path).items()}

    def _check_template(self) -> None:
        require(self, "template", self.template, Distribution)
        check_size("Conditional", "condition_features", self.condition_features)
        if self.template.condition_shape is not None:
            raise ValueError("Conditional: the template must not take a condition of its own.")

    def _validate(self) -> None:
        self._check_template()
        require(self, "bases", self.bases, Bases)
        require(self, "terms", self.terms, dict)
        if self.covariates is not None:
            check_declared(self.covariates, self.condition_features)
        sizes = self.bases.sizes(self._inputs)
        for name, kinds in _FIELDS.items():
            require(self, name, terms := getattr(self, name) or {}, dict)
            for path, term in terms.items():
                require(self, f"{name}[{path!r}]", term, Term)
                kinds_by_path(self.template, {path: "constant"})
                shape, axes = layout_of(self.template, path)
                wanted = (sizes.get(term.kind), *shape), axes
                if term.kind not in kinds or (term.weights.shape, term.axes) != wanted:
                    raise ValueError(
                        f"Conditional: the term for {path!r} does not fit the template."
                    )

    def _at(self, condition: Array) -> Distribution:
        covariates = self._inputs
        functions = self.bases(covariates, condition)
        new, locations = {}, {pair.location for pair in final_location_scales(self.template)}

        def added(path: str, term: Term) -> Array:
            if term.kind == "level":
                return term.of_levels(covariates.level_rows(condition))
            own = functions[term.kind]
            if term.kind == "spline" and path not in locations and self.bases.spline:
                own = self.bases.spline.without_long_lines(own)
            return term(own)

        for path, value, spec in parameters(self.template):
            if terms := [*self._terms_of(path).values()]:
                change = functools.reduce(jnp.add, (added(path, term) for term in terms))
                if covariates.factors:
                    known = jnp.expand_dims(covariates.knows(condition), range(-terms[0].axes, 0))
                    change = jnp.where(known, change, jnp.nan)
                new[path] = moved(value, spec, change)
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
        return [*self._all_terms]

    def _location_scales(self) -> list[LocationScale]:
        """The template's, and the weights of a location's term, which change as a scale does."""
        specs, pairs = self._specs, []
        for pair in final_location_scales(self.template):
            if self._terms_of(pair.scale or "") and not is_multiplied(specs[pair.scale or ""]):
                return []
            pairs.append(pair.within("template."))
            for path in self._terms_of(pair.location or ""):
                if not is_real(specs[pair.location or ""].constraint):
                    return []
                pairs.append(LocationScale(pairs[-1].location, path))
        return pairs

    def _start(self, summary: DataSummary) -> Self:
        """New bases for terms that are 0, and the template's start on a line's residuals."""
        learned = {x.kind for x in self._all_terms.values() if np.asarray(x.weights).any()}
        learned |= {"spline"} if "product" in learned else set()
        covariates, pairs = self._inputs, final_location_scales(self.template)
        kinds, screened = {*self.bases.sizes(covariates)} - learned, summary
        if not is_real(self.template.support) and (summary.data > 0).all():
            screened = replace(summary, data=np.log(summary.data))  # Such models multiply.
        model = replace_unchecked(self, bases=self.bases.placed(kinds, covariates, screened))
        location = pairs[0].location if len(pairs) == 1 and is_real(self.template.support) else None
        path, term = f"terms.{location}.weights", self.terms.get(location or "")
        linear = term and term.kind == "linear" and term.weights.shape[1:] == summary.data.shape[1:]
        linear = linear and summary.weights.ndim == 1 and path not in summary.frozen
        if linear and model.bases.linear and summary.rule == "mean":
            columns = covariates.contrasts(summary.condition)
            weights, residuals = model.bases.linear.least_squares(columns, summary)
            model, summary = with_values(model, {path: weights}), replace(summary, data=residuals)
        return with_start_of(model, self._parts()[0], replace(summary, condition=None))

    def _prior(self) -> dict[str, Prior]:
        """Those of the penalised terms and, with them, of the shapes beside a location and a scale.

        Beside a network the precisions stay at 1, and early stopping does the rest.
        """
        priors, covariates, placing = {}, self._inputs, self._placing
        for path in self._specs:
            for at, term in self._terms_of(path).items():
                if (found := self.bases.groups(term.kind, covariates)) is None:
                    continue
                size = math.prod(shape := term.weights.shape[1:])
                labels = np.add.outer(size * found[0], np.arange(size).reshape(shape))
                priors[at] = Prior(
                    np.ones(labels.shape),
                    labels,
                    terms=[(path, columns) for columns in found[1]],
                    candidates=2 * size * pair_count(covariates) * (term.kind == "product"),
                    counted=term.kind == "spline",
                    late=bool(placing) and path not in placing,
                )
        if priors and placing:
            for path, value, spec in parameters(self.template):
                if path not in placing:
                    shape = link_shape(value, spec)
                    priors[f"template.{path}"] = Prior(
                        np.zeros(shape), np.full(shape, -1), late=True
                    )
        return priors

    def _estimates(self, values: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
        found: dict[str, Estimate] = {}
        covariates = self._inputs
        for path, spec in self._specs.items():
            if spec.trainable:
                found |= estimates_of(path, spec, self._terms_of(path), covariates, values)
        return found


def _refuse_many_levels(covariates: Covariates, numbers_each: int) -> None:
    if covariates.level_count * numbers_each > _MOST_EFFECTS:
        largest = max(covariates.factors, key=lambda factor: len(factor.levels))
        raise ValueError(
            f"Conditional: column {covariates.names[largest.column]!r} has "
            f"{len(largest.levels):,} levels, and this model takes at most "
            f"{_MOST_EFFECTS // numbers_each:,} in all. Leave the column out if it only names the "
            "rows, or merge its rarest levels."
        )


@functools.partial(jax.jit, inline=True)
@jax.numpy_rank_promotion("allow")
def _at(model: Conditional, condition: Array | None) -> Distribution:
    dtype = compute_dtype(model.dtype if condition is None else condition.dtype)
    checked: Any = checked_condition(model, condition, dtype)
    return cast(model, dtype)._at(checked)
