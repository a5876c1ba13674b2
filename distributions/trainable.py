"""What `fit` asks of a model: `_parts`, `_start`, `_task`, `_prior` and `_estimates`.

A family needs none of them if its fields have roles. Each answers for the model's own fields, and
`fit` walks the parts itself, so a composite forwards nothing.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from jax import Array

from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.core import Bijector, Module
from bijectors.core.fields import recorded
from bijectors.core.module import named_members
from bijectors.parameters import values_of, with_values
from distributions.stats.summary import DataSummary
from distributions.task import Task

Names = tuple[str | int, ...]


class Part(NamedTuple):
    """A distribution inside another.

    Attributes:
        prefix: That of its paths.
        model: The distribution.
        steps: If the whole is only this part through bijectors, those in turn, by their prefixes.
            Such a whole can carry the part's own task.
    """

    prefix: str
    model: "Trainable"
    steps: dict[str, Bijector] | None = None


class Prior(NamedTuple):
    """A normal prior on the unconstrained numbers of one parameter.

    Attributes:
        precision: One for each number, about 0.
        groups: If `fit` may choose the precisions, a label for each number. Those with one label
            from 0 up share theirs. The label -1 is for a shape: it gets a weak prior about its
            start, so that it cannot run away.
        terms: For a summary: along the first axis, the name of what the numbers move, and the
            columns of the condition that they follow.
        candidates: If not 0, each group is left out unless the data speaks for it, and was picked
            from this many.
        counted: Whether the numbers count towards the size at which a model is stopped early.
        late: Whether they move a shape, which is fitted after the location and the scale.
    """

    precision: np.ndarray
    groups: np.ndarray | None = None
    terms: Sequence[tuple[str, tuple[int, ...]]] = ()
    candidates: int = 0
    counted: bool = True
    late: bool = False


class LocationScale(NamedTuple):
    """The paths of a shift and of its scale, which may be a triangular matrix. One may be None.

    `bounds` are the paths of fixed points, such as those of a truncation, that move with the data.
    `slopes` are those of a trend's weights, which have an axis of features and two more.
    """

    location: str | None
    scale: str | None
    triangular: bool = False
    bounds: tuple[str, ...] = ()
    slopes: tuple[str, ...] = ()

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
        bounds, slopes = (tuple(prefix + path for path in paths) for paths in self[3:])
        return LocationScale(location, scale, self.triangular, bounds, slopes)


class Estimate(NamedTuple):
    """A number or an array that a fit reports.

    Attributes:
        value: In float64, and in the data's units.
        constraint: The set that its confidence interval must stay in.
        scale: The link through which it acts, such as "log", if it has one.
        rows: Names along its first axis, if it has any. An int is a column of the condition.
    """

    value: np.ndarray
    constraint: Constraint
    scale: str = ""
    rows: Sequence[str | int] = ()


def named(rows: Sequence[str | int], features: Sequence[Any] | None) -> list[Any]:
    """The `rows` of an `Estimate`, with the names of the condition's columns if it has any."""
    return [features[x] if features and isinstance(x, int) else x for x in rows]


class Trainable(Module):
    """The base of `Distribution`, as far as fitting goes.

    Attributes:
        data_columns: If the model was fitted to a table, the names of its columns. Another table
            is then read by these names. `condition_columns` is the same for the condition.
    """

    data_columns: Names | None = recorded(init=False)
    condition_columns: Names | None = recorded(init=False)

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

    def _check(self) -> None:
        super()._check()
        for names in (self.data_columns, self.condition_columns):
            listed = type(names) is tuple and all(type(name) in (str, int) for name in names)
            if names is not None and not listed:
                raise ValueError(f"{type(self).__name__}: {names!r} are no names of columns.")

    @property
    def _covariates(self) -> Any:
        """If the model was built for a table of conditions, what encodes that table's levels."""
        return None

    def _parts(self) -> list[Part]:
        """The distributions in this one's fields."""
        members = named_members(self).items()
        return [Part(prefix, x) for prefix, x in members if isinstance(x, Trainable)]

    def _start(self, summary: DataSummary) -> Self:
        """The model with parameters set from the data, as optimisers fail from far away.

        The model's arrays are NumPy's, in float64 and in the data's units; set them by
        `with_values`. `fit` asks once for each `summary.rule`, and begins from the best answer.
        Changes to frozen parameters are ignored. By default the fields with roles are set, and
        each part is started from the same data.
        """
        model, values, new = self, values_of(self), {}
        for part in self._parts():
            model = with_start_of(model, part, summary)
        for location, scale, triangular, *_ in LocationScale.of(self):
            center = values[location] if location else np.zeros(())
            if location and location not in summary.frozen:
                center = new[location] = summary.location(center)
            if scale:
                spread = summary.cholesky if triangular else summary.spread
                new[scale] = spread(center, values[scale].shape)
        return with_values(model, new)

    def _task(self) -> Task | None:
        """How the model is fitted, if not as its parts are or by its likelihood."""
        return None

    def _prior(self) -> dict[str, Prior]:
        """The priors on parameters, by path, besides those that the parts have."""
        return {}

    def _estimates(self, values: Mapping[str, np.ndarray]) -> dict[str, Estimate] | None:
        """What to report by name, given these values by path, if not the parameters themselves."""
        return None

    def _widest(self, frozen: Collection[str]) -> dict[str, float]:
        """If its own fields move its support, the values at which that holds all it can hold."""
        return {}

    def _location_scales(self) -> list[LocationScale]:
        """The parameters that, and that alone, change when the data is shifted and scaled.

        This is asked of the innermost stage, and by default follows the roles of its fields.
        """
        return LocationScale.of(self)

    def _stages(self) -> list[tuple[str, Module]]:
        """The innermost distribution and then each bijector in turn, with their paths' prefixes."""
        match self._parts():
            case [Part(prefix, model, steps)] if steps is not None:
                return [*((prefix + at, x) for at, x in model._stages()), *steps.items()]
        return [("", self)]


def all_parts(model: Trainable, prefix: str = "") -> Iterator[tuple[str, Trainable]]:
    """A model and its parts at every depth, with the prefixes of their paths."""
    yield prefix, model
    for part in model._parts():
        yield from all_parts(part.model, prefix + part.prefix)


def priors_of(model: Trainable) -> dict[str, Prior]:
    """The priors of a model and of all its parts, by path."""
    return {
        at + path: prior._replace(terms=[(at + name, columns) for name, columns in prior.terms])
        for at, part in all_parts(model)
        for path, prior in part._prior().items()
    }


def at_its_widest(model: Any, frozen: Collection[str] = ()) -> Any:
    """The model whose support is all that a fit could move this one's to. It is for that alone."""
    values: dict[str, float] = {}
    for at, part in all_parts(model):
        own = [path.removeprefix(at) for path in frozen if path.startswith(at)]
        values |= {at + path: x for path, x in part._widest(own).items()}
    return with_values(model, values) if values else model


def with_start_of(model: Any, part: Part, summary: DataSummary) -> Any:
    """`model` with one of its parts started from this data."""
    values = values_of(part.model._start(summary.within(part.prefix)))
    values = {part.prefix + path: x for path, x in values.items()}
    return with_values(model, {path: x for path, x in values.items() if path not in summary.frozen})
