"""What `Recurrent` asks of the linear model that runs beside its network."""

import abc
from typing import Any, NamedTuple

from jax import Array

from bijectors.core import Module


class Passed(NamedTuple):
    """What comes out of the path, in either direction."""

    value: Array
    log_det: Array
    for_network: Array


class LinearPath(Module):
    """A causal map between a series and its innovations. Steps and covariates have time first.

    `Recurrent` builds a `KalmanFilter`, and works with any subclass that a file holds.
    """

    @property
    @abc.abstractmethod
    def lags(self) -> int:
        """How many past steps the path reads."""

    @property
    @abc.abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The numbers of features and of covariates."""

    @abc.abstractmethod
    def observe(
        self, steps: Array, covariates: Array, seen: Array | None, ahead: int
    ) -> tuple[Passed, Any]:
        """The innovations of a series, and a state that can go on for `ahead` steps.

        `seen` is false at the gaps, if there are any.
        """

    @abc.abstractmethod
    def branched(self, state: Any, time: int, noise: Array, covariates: Array) -> Any:
        """The state that `time` steps left, or None, for the paths that this noise will drive."""

    @abc.abstractmethod
    def advance(
        self, state: Any, start: int, step: Array, innovation: Array, covariates: Array
    ) -> tuple[Passed, Any]:
        """The value at time `start + step` that has this innovation, and the state after it."""
