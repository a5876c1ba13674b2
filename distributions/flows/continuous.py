"""The continuous flow, and its training by flow matching."""

from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import ODE, Bijector, EmbedCondition, Sequential
from bijectors.arrays import Shape
from bijectors.constraints import Constraint
from bijectors.core.arguments import check_key
from bijectors.networks.velocity import angle_left, pace
from bijectors.parameters import free_paths
from distributions.composite.transformed import Transformed
from distributions.families import StandardNormal
from distributions.flows.parts import Conditioning, linear_ending, onto_support
from distributions.schedule import Adam, Schedule
from distributions.stats.rows import Rows
from distributions.task import Task

_ROWS_CHECKED = 64
_MOST_SOLVER_ERROR = 0.05  # In nats.


def continuous_flow(
    key: Array,
    features: int,
    *,
    hidden: Sequence[int] = (128, 128, 128),
    condition_features: int | None = None,
    support: Constraint | None = None,
    embedding: Any = None,
    condition_shape: int | Sequence[int] | None = None,
    steps: int = 32,
) -> "ContinuousFlow":
    """`dz/dt = velocity(t, z, condition)` from a standard normal to the data: one `ODE`.

    `fit` trains it by flow matching (Lipman et al., 2023), which never solves the equation, so its
    losses are squared errors and not log-densities. `log_prob` uses the exact trace. The flow ends
    in maps of the tails, the covariance and the units, which `fit` sets from the data.
    A fresh flow is standard normal.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors.
        hidden: The widths of the network's hidden layers.
        condition_features: The length of the condition, if there is one.
        support: A constraint that the data meets, such as `constraints.interval(low, high)`.
        embedding: A network from one condition to one vector, which is trained with the flow.
        condition_shape: The shape of one condition. Without an embedding, it is flattened.
        steps: The solver's steps. `with_steps` changes them after training.

    Examples:
        >>> flow = continuous_flow(jax.random.key(0), 2, hidden=(8,), steps=4)
        >>> float(flow.log_prob([0.0, 0.0]))
        -1.8379
    """
    check_key(name := "continuous_flow", key)
    conditioning = Conditioning.of(name, condition_features, embedding, condition_shape)
    onto, size = onto_support(name, support, features)
    layer = ODE(key, size, hidden=hidden, condition_features=conditioning.features, steps=steps)
    ending = [*conditioning.tails(size, support), *linear_ending(size), *conditioning.trend(size)]
    bijector = Sequential([conditioning.around(layer), *ending, *conditioning.linked(onto, size)])
    return ContinuousFlow(StandardNormal((size,)), bijector)


class ContinuousFlow(Transformed):
    """A standard normal through an `ODE` and then fixed maps, which `fit` trains by flow matching.

    `Transformed(flow.base, flow.bijector)` is the same density, fitted by its likelihood.
    """

    @property
    def ode(self) -> ODE:
        """The layer that holds the velocity."""
        first: Any = self._steps[0]
        return cast(ODE, first.bijector if isinstance(first, EmbedCondition) else first)

    def with_steps(self, steps: int) -> "ContinuousFlow":
        """The same flow, solved in this many steps."""
        (first, *rest), ode = self._steps, self.ode.replace(steps=steps)
        first = first.replace(bijector=ode) if isinstance(first, EmbedCondition) else ode
        return self.replace(bijector=Sequential([first, *rest]))

    @property
    def _steps(self) -> Sequence[Bijector]:
        return self.bijector.bijectors if isinstance(self.bijector, Sequential) else ()

    def _validate(self) -> None:
        super()._validate()
        if not (
            isinstance(self.base, StandardNormal) and self._steps and isinstance(self.ode, ODE)
        ):
            raise ValueError(
                "ContinuousFlow: flow matching needs a StandardNormal base, and a Sequential that "
                "starts with an ODE. Build any other model as a Transformed."
            )

    def _task(self) -> Task:
        return FlowMatching()


class FlowMatching(Task):
    """Regression of the velocity, which never solves the equation."""

    by_likelihood = False

    def held(self, model: ContinuousFlow) -> list[str]:
        """The maps after the `ODE`: squeezing the data would lower the loss."""
        return [path for path in free_paths(model) if not path.startswith("bijector.bijectors.0.")]

    def schedule(self, shape: Shape) -> Schedule:
        """Long training, as the loss is mostly noise and a small fall in it is a large gain."""
        return Schedule(Adam(3e-3), 100_000, 100, patience=20, cuts=2, average=0.998)

    def loss(self, model: ContinuousFlow, rows: Rows, key: Array) -> Array:
        """The squared error of the velocity, at a random point of an arc from noise to each row.

        Along an arc, unlike a chord, standard normal data stays so, and a fresh flow is its fit.
        """
        first, *rest = model._steps
        data: Any = rows.data
        condition: Any = rows.condition
        for step in rest[::-1]:
            data = step.inverse(data, condition=None if step.condition_shape is None else condition)
        if isinstance(first, EmbedCondition):
            condition = first.embed(condition)
        draws = jax.random.normal(key, (len(data), data.shape[-1] + 1), data.dtype)
        noise, t = draws[:, 1:], jax.scipy.special.ndtr(draws[:, :1])
        cos, sin = jnp.cos(angle_left(t)), jnp.sin(angle_left(t))
        given = None if first.condition_shape is None else condition
        velocity = model.ode.velocity(t[:, 0], cos * data + sin * noise, condition=given)
        return jnp.square(velocity / pace(t) - (sin * data - cos * noise)).mean(-1)

    def check(self, model: ContinuousFlow, validation: Rows) -> list[str]:
        rows, steps = validation.take(np.arange(_ROWS_CHECKED) % validation.size), model.ode.steps
        coarse, fine = (
            np.asarray(flow.log_prob(rows.data, condition=rows.condition))
            for flow in (model, model.with_steps(2 * steps))
        )
        if (error := np.abs(coarse - fine).mean()) <= _MOST_SOLVER_ERROR:
            return []
        return [
            f"{steps} steps are too few to solve the trained flow: doubling them moves log_prob by "
            f"{error:.2g} on average. Use model.with_steps({4 * steps}), which needs no new fit."
        ]
