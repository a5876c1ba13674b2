"""A distribution over dicts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from bijectors.arrays import Numbers
from bijectors.constraints.base import is_real
from bijectors.core import Module, require
from bijectors.core.module import unchecked
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.structured.layout import Constrain, Layout


class Structured(Module):
    """`layout.constrain(x)` for `x` from `distribution`: it samples and scores dicts.

    Densities are those of the constrained values, so they include the constraints' log-dets. It
    works in `fit`, whose data is then a dict of arrays with one row for each observation, and in
    `fit_variational`, whose `log_density` then takes a dict.

    Args:
        distribution: A distribution over vectors of `layout.size` numbers.
        layout: The names, shapes and constraints.

    Examples:
        >>> from bijectors import constraints
        >>> from distributions import StandardNormal
        >>> layout = Layout({"mu": (), "tau": constraints.positive})
        >>> model = Structured(StandardNormal(layout.size), layout)
        >>> float(model.log_prob({"mu": 0.0, "tau": 1.0}))
        -1.8379
    """

    distribution: Distribution
    layout: Layout

    _passes_condition = True

    def sample(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> dict[str, Array]:
        """Draw dicts. Each array has the axes of `sample_shape` and of the batch before its own."""
        return self.layout._named(self._joined.sample(key, sample_shape, condition=condition))

    def sample_and_log_prob(
        self,
        key: Array,
        sample_shape: int | Sequence[int] = (),
        *,
        condition: Numbers | None = None,
    ) -> tuple[dict[str, Array], Array]:
        """The draws of `sample` and their log-densities, without inverting any bijector."""
        joined, log_prob = self._joined.sample_and_log_prob(key, sample_shape, condition=condition)
        return self.layout._named(joined), log_prob

    def log_prob(self, value: Mapping[str, Numbers], *, condition: Numbers | None = None) -> Array:
        """The log-density, which is `-inf` if a value is outside its constraint.

        The arrays' leading axes broadcast, and names that the layout lacks are ignored.
        """
        return self._joined.log_prob(self.layout._joined(value), condition=condition)

    @property
    def _joined(self) -> Transformed:
        """The distribution of the constrained values, laid end to end."""
        bijector = Constrain(self.layout)
        return unchecked(Transformed, {"base": self.distribution, "bijector": bijector})

    def _validate(self) -> None:
        require(self, "distribution", self.distribution, Distribution)
        require(self, "layout", self.layout, Layout)
        event, size = self.distribution.event_shape, self.layout.size
        if event != (size,):
            batched = not event and self.distribution.batch_shape[-1:] == (size,)
            raise ValueError(
                f"Structured: the layout has {size} unconstrained numbers, but the distribution's "
                f"event shape is {event}." + (" Wrap it in Independent." if batched else "")
            )

    def _rows(self, data: Any) -> np.ndarray:
        """A dict of data, checked, as the rows of `_joined`."""
        joined = self.layout._joined(data, np)
        layout, rows = self.layout, joined.ndim > 1 and joined.size
        sizes = [math.prod(shape) for shape in layout.shapes]
        parts = np.split(joined, np.cumsum(sizes)[:-1], axis=-1) if rows else []
        # Checked here, where an error can name the value and not a column of `joined`.
        for name, constraint, shape, part in zip(
            layout.names, layout.constraints, layout.shapes, parts, strict=False
        ):
            values = part.reshape(*part.shape[:-1], *shape)
            valid = np.isfinite(values).reshape(len(values), -1).all(1)
            if not is_real(constraint):
                valid &= np.asarray(constraint.contains(values)).reshape(len(values), -1).all(1)
            if not valid.all():
                raise ValueError(
                    f"fit: {name!r} must be finite and {constraint!r}, but is "
                    f"{values[valid.argmin()]} at row {valid.argmin()}. Drop such rows."
                )
        return joined
