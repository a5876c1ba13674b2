"""What `fit` asks of a model. Every answer has a default, and composites forward the questions.

A family needs none of these methods if its fields have roles. A model with another loss writes
`_fit_loss`, and one with another kind of data writes `_fit_row_shapes` and `_fit_split`.
"""

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.core import Module
from bijectors.core.module import dynamic_fields_of
from bijectors.parameters import parameters, values_of, with_values
from distributions.stats.rows import Rows
from distributions.stats.summary import DataSummary
from distributions.training.loop import Settings


class LocationScale(NamedTuple):
    """The paths of a shift and of its scale, which may be a triangular matrix. One may be None."""

    location: str | None
    scale: str | None
    triangular: bool = False

    @classmethod
    def of(cls, module: Module) -> list["LocationScale"]:
        """The module's own fields that have these roles, if any has."""
        specs = module._params
        names = {spec.role: name for name, spec in specs.items() if spec.role}
        triangular = "scale" in names and specs[names["scale"]].constraint.event_ndims == 2
        return [cls(names.get("location"), names.get("scale"), triangular)] if names else []

    def within(self, prefix: str) -> "LocationScale":
        """The same parameters, seen from a model that holds this one under `prefix`."""
        location, scale = (path and prefix + path for path in self[:2])
        return self._replace(location=location, scale=scale)


class Estimate(NamedTuple):
    """A number or an array that a fit reports.

    Attributes:
        value: In float64, and in the data's units.
        constraint: The set that its confidence interval must stay in.
        scale: The link through which it acts, such as "log", if it has one.
        by_feature: Whether its first axis runs over the features of the condition.
    """

    value: np.ndarray
    constraint: Constraint
    scale: str = ""
    by_feature: bool = False


class Trainable(Module):
    """The base of `Distribution`, as far as fitting goes."""

    if TYPE_CHECKING:

        @property
        def batch_shape(self) -> Shape: ...
        @property
        def event_shape(self) -> Shape: ...
        @property
        def condition_shape(self) -> Shape | None: ...
        @property
        def support(self) -> Constraint: ...
        @property
        def _event_pattern(self) -> tuple[int | None, ...]: ...
        @property
        def _condition_ndims(self) -> int: ...
        def log_prob(self, value: Any, *, condition: Any = None) -> Array: ...

    def _inner_models(self) -> dict[str, "Trainable"]:
        """The models in this one's fields, by their paths' prefixes."""
        fields = dynamic_fields_of(self)
        leaves = jax.tree.leaves_with_path(fields, lambda node: isinstance(node, Module))
        return {
            jax.tree_util.keystr(keys, simple=True, separator=".") + ".": leaf
            for keys, leaf in leaves
            if isinstance(leaf, Trainable)
        }

    # Where the model sits on its data

    def _fit_prepared(self, summary: DataSummary) -> Self:
        """The model with what it takes from the conditions and never trains, such as knots."""
        inner = self._inner_models().items()
        new = {id(model): model._fit_prepared(summary.within(at)) for at, model in inner}
        if all(new[id(model)] is model for _, model in inner):
            return self
        return jax.tree.map(
            lambda node: new.get(id(node), node), self, is_leaf=lambda node: id(node) in new
        )

    def _stages(self) -> list[tuple[str, Module]]:
        """The innermost distribution and then each bijector in turn, with their paths' prefixes."""
        return [("", self)]

    def _location_scales(self) -> list[LocationScale]:
        """The parameters that, and that alone, change when the data is shifted and scaled.

        This is asked of the innermost stage, and by default follows the roles of its fields.
        """
        return LocationScale.of(self)

    def _fit_start(self, summary: DataSummary) -> Self:
        """The model with parameters set from the data, as optimisers fail from far away.

        `fit` asks once for each `summary.rule`, and begins from the best answer. Use NumPy and
        `with_values`, which compile and check nothing. Changes to frozen parameters are ignored.
        """
        values, new = values_of(self), {}
        for location, scale, triangular in self._location_scales():
            center = values[location] if location else np.zeros(())
            if location and location not in summary.frozen:
                center = new[location] = summary.location(center)
            if scale:
                spread = summary.cholesky if triangular else summary.spread
                new[scale] = spread(center, values[scale].shape)
        return with_values(self, new)

    def _fit_in_order(self, summary: DataSummary) -> Self:
        """If `_fit_by_step`, the model with all that it takes from a series before training.

        `summary` has consecutive steps in the data's units. Untrainable fields may be set too.
        """
        return self

    def _support_parameters(self) -> list[str]:
        """The paths of the parameters that move a bound of the support, for errors to name."""
        return []

    # The data

    def _fit_row_shapes(self, shape: Shape) -> tuple[Shape, Shape | None]:
        """The shapes of one row of the data and of the condition, for data of this shape."""
        row = self.batch_shape + self.event_shape
        if None in self._event_pattern and len(shape) == len(row) + 1:
            pattern = zip(self.batch_shape + self._event_pattern, shape[1:], strict=True)
            row = tuple(got if size is None else size for size, got in pattern)
        if self.condition_shape is None:
            return row, None
        per_step = self._condition_ndims - len(self.condition_shape)
        return row, row[len(self.batch_shape) :][:per_step] + self.condition_shape

    @property
    def _fit_missing_advice(self) -> str:
        """What the error for a missing value tells the user to do."""
        return "Drop such rows or fill them in."

    def _fit_split(self, rows: Rows, fraction: float) -> tuple[Rows, Rows | None] | None:
        """Training and validation rows in the data's units, or None to split at random.

        Their weights must have the shape of `_fit_loss`'s result.
        """
        return None

    # The objective. These see the model and the rows in the units of training.

    def _fit_loss(self, data: Array, condition: Array | None, key: Array) -> Array:
        """The loss of each row or, if `_fit_by_step`, of each step of each row."""
        if condition is not None:
            batch_axes = (1,) * len(self.batch_shape)
            condition = condition.reshape(len(condition), *batch_axes, *condition.shape[1:])
        log_probs = self.log_prob(data, condition=condition)
        return -log_probs.sum(range(1, log_probs.ndim))  # The members of a batch are summed.

    @property
    def _fit_by_step(self) -> bool:
        """Whether a row is a series, and `_fit_loss` has shape `(rows, time)`."""
        return False

    @property
    def _fit_by_likelihood(self) -> bool:
        """Whether `_fit_loss` is minus a log-density, so that log-dets add to it."""
        return True

    def _fit_penalty(self) -> Array | float:
        """A negative log-prior, which is added to the sum of the losses."""
        return 0.0

    def _fit_priors(self) -> dict[str, np.ndarray]:
        """For parameters that have normal priors, a label for each of their raw numbers.

        Those with one label from 0 up share a prior about 0, whose variance `fit` chooses. The
        label -1 is for a shape: it has a weak prior about its start, so that it cannot run away.
        """
        inner = self._inner_models().items()
        return {at + path: x for at, model in inner for path, x in model._fit_priors().items()}

    def _fit_settings(self, shape: Shape) -> Settings | None:
        """How to train in minibatches on data of this shape, or None for the usual way."""
        return None

    def _fit_complaints(self, validation: Rows) -> list[str]:
        """Warnings about the trained model, from the held-out rows. Any means not converged."""
        return []

    # The result

    def _fit_estimates(self, values: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
        """What to report, by name, if the parameters have these values. By default, those."""
        found, inner = {}, self._inner_models()
        for path, _, spec in parameters(self):
            if (at := next(filter(path.startswith, inner), None)) is None:
                found[path] = Estimate(values[path], spec.constraint)
            elif not any(name.startswith(at) for name in found):
                own = {p.removeprefix(at): x for p, x in values.items() if p.startswith(at)}
                found |= {at + name: x for name, x in inner[at]._fit_estimates(own).items()}
        return found


class Adapter(Module):
    """A model whose data is not arrays, and which `fit` trains through a distribution whose is."""

    @abc.abstractmethod
    def _fit_distribution(self) -> Trainable:
        """The distribution over arrays. It has this model's trainable parameters, in order."""

    @abc.abstractmethod
    def _fit_data(self, data: Any) -> Any:
        """The user's data as that distribution's."""

    @abc.abstractmethod
    def _fit_result(self, fitted: Any) -> Self:
        """This model, with the parameters of that distribution once fitted."""
