"""NumPyro's distributions as ours."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions
from jax import Array
from jax.typing import DTypeLike

from bijectors.arrays import Shape, is_traced
from bijectors.constraints import Constraint
from bijectors.core import Module, Param, param, static
from distributions.distribution import Distribution
from distributions.numpyro.supports import from_constraint


def from_numpyro(distribution: numpyro.distributions.Distribution) -> Distribution:
    """A continuous NumPyro distribution as one of ours, to be the base of a flow.

    Gradients flow to its parameters, but fitting leaves them as they are, and `save` refuses it.
    Its values have NumPyro's accuracy: `sf` is `1 - cdf`.

    Examples:
        >>> import numpyro.distributions as dist
        >>> from bijectors import Affine
        >>> from distributions import Transformed
        >>> shifted = Transformed(from_numpyro(dist.HalfCauchy(1.0)), Affine(shift=2.0))
        >>> shifted.support, float(shifted.cdf(3.0))
        (greater_than(2.0), 0.5)
    """
    kind = type(distribution)
    if not isinstance(distribution, numpyro.distributions.Distribution):
        raise TypeError(
            f"from_numpyro takes a NumPyro distribution, got {kind.__module__}.{kind.__name__}."
        )
    if distribution.is_discrete:
        raise ValueError(f"from_numpyro takes a continuous distribution, not {kind.__name__}.")
    leaves, structure = jax.tree.flatten(distribution)
    constants = tuple(None if _is_parameter(leaf) else leaf for leaf in leaves)
    if is_traced(*constants):
        raise TypeError(f"from_numpyro: the integer parameters of {kind.__name__} are traced.")
    parameters = tuple(Fixed(leaf) for leaf in leaves if _is_parameter(leaf))
    return FromNumPyro(parameters, NumPyroDistribution(kind.__name__, structure, constants))


def _is_parameter(leaf: Any) -> bool:
    """Whether a leaf can be one of ours. Integers and infinite bounds cannot."""
    is_float = isinstance(leaf, float | np.generic | np.ndarray | Array)
    is_float = is_float and jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    return is_float and (is_traced(leaf) or bool(np.isfinite(leaf).all()))


class Fixed(Module):
    """An array that fitting leaves alone, because only NumPyro knows what it may be."""

    value: Param = param(trainable=False)


class NumPyroDistribution:
    """A NumPyro distribution less its parameters, which are None among `constants`."""

    def __init__(self, name: str, structure: Any, constants: tuple[Any, ...]) -> None:
        self.name, self.structure, self.constants = name, structure, constants

    def build(self, parameters: tuple[Fixed, ...]) -> numpyro.distributions.Distribution:
        """The distribution with these parameters."""
        values = (parameter.value for parameter in parameters)
        leaves = [next(values) if constant is None else constant for constant in self.constants]
        return jax.tree.unflatten(self.structure, leaves)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, NumPyroDistribution)
            and self.structure == other.structure
            and all(map(np.array_equal, self.constants, other.constants))
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"numpyro's {self.name}"


class FromNumPyro(Distribution):
    """What `from_numpyro` returns."""

    parameters: tuple[Fixed, ...]
    kind: NumPyroDistribution = static()

    @property
    def batch_shape(self) -> Shape:
        return tuple(self._theirs.batch_shape)

    @property
    def event_shape(self) -> Shape:
        return tuple(self._theirs.event_shape)

    @property
    def support(self) -> Constraint:
        return from_constraint(self._theirs.support)

    @property
    def _theirs(self) -> numpyro.distributions.Distribution:
        return self.kind.build(self.parameters)

    def _log_prob(self, value: Array, condition: None) -> Array:
        return jnp.asarray(self._theirs.log_prob(value), value.dtype)

    def _sample(self, key: Array, shape: Shape, dtype: DTypeLike, condition: None) -> Array:
        return jnp.asarray(self._theirs.expand(shape).sample(key), dtype)

    def _tail(self, value: Array, upper: Any, condition: None) -> Array:
        below = jnp.asarray(self._ask("cdf", "cdf", value), value.dtype)
        return jnp.where(upper, 1 - below, below)

    def _log_tail(self, value: Array, upper: Any, condition: None) -> Array:
        return jnp.log(self._tail(value, upper, condition))

    def _quantile(self, p: Array, upper: Any, condition: None) -> Array:
        return jnp.asarray(self._ask("quantile", "icdf", jnp.where(upper, 1 - p, p)), p.dtype)

    def _mean(self) -> Any:
        return self._ask("mean", "mean")

    def _variance(self) -> Any:
        return self._ask("variance", "variance")

    def _entropy(self) -> Any:
        return self._ask("entropy", "entropy")

    def _ask(self, what: str, attribute: str, *args: Array) -> Any:
        try:
            answer = getattr(self._theirs, attribute)
            return answer(*args) if callable(answer) else answer
        except NotImplementedError:
            message = f"{self.kind!r} has no formula for its {what}. Estimate it from samples."
            raise NotImplementedError(message) from None
