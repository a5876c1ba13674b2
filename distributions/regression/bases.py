"""The functions of the condition that each kind of term is a weighted sum of."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Module, Param, param, require
from bijectors.core.module import replace_unchecked, unchecked
from bijectors.networks import MLP
from bijectors.networks.layers import tempered
from bijectors.neural.conditions import ConditionUnits
from bijectors.parameters import values_of, with_values
from distributions.regression.splines import SplineBasis
from distributions.stats.summary import DataSummary

_HIDDEN = 64


class LinearBasis(Module):
    """`(condition - center) @ whitening`, whose features are uncorrelated over the data."""

    center: Param = param(trainable=False)
    whitening: Param = param(trainable=False)

    @classmethod
    def of(
        cls, columns: np.ndarray, weights: np.ndarray, dtype: np.dtype, names: Sequence[Any]
    ) -> "LinearBasis":
        """The basis for these rows, or an error if their coefficients are not determined."""
        shares = weights / weights.sum()
        steps = columns - columns[0]  # Exactly 0 in a constant column.
        root = np.sqrt(shares)[:, None] * (steps - shares @ steps)
        spread = np.linalg.norm(root, axis=0)
        padded = np.pad(root / np.where(spread > 0, spread, 1), [(0, len(spread)), (0, 0)])
        triangle = np.linalg.qr(padded, mode="r")
        for column in np.flatnonzero(np.abs(np.diag(triangle)) < 100 * np.finfo(dtype).eps):
            what = "a linear function of those before it" if spread[column] else "constant"
            raise ValueError(
                f"fit: column {names[int(column)]!r} of the condition is {what}, so a linear term "
                "cannot tell its effect. Leave it out: Conditional has intercepts of its own."
            )
        whitening = np.linalg.inv(triangle) / spread[:, None]
        return unchecked(cls, {"center": columns[0] + shares @ steps, "whitening": whitening})

    def __call__(self, condition: Array) -> Array:
        return jnp.matmul(condition - self.center, self.whitening, precision="highest")

    def least_squares(self, summary: DataSummary) -> tuple[np.ndarray, np.ndarray]:
        """The weights that best predict the data which the basis was laid over, and the rest."""
        basis, shares = values_of(self), summary.weights / summary.weights.sum()
        functions = (summary.condition - basis["center"]) @ basis["whitening"]
        centred = summary.data - np.tensordot(shares, summary.data, 1)
        weights = np.tensordot(functions.T * shares, centred, 1)
        return weights, summary.data - np.tensordot(functions, weights, 1)

    def _validate(self) -> None:
        if self.center.ndim != 1 or self.whitening.shape != self.center.shape * 2:
            raise ValueError("LinearBasis: whitening must be a square matrix of center's length.")


class NetworkBasis(Module):
    """The last hidden layer of a network, whose inputs are held between `low` and `high`."""

    units: ConditionUnits
    low: Param = param(trainable=False)
    high: Param = param(trainable=False)
    network: MLP

    def __call__(self, condition: Array) -> Array:
        inputs = tempered(jnp.clip(self.units(condition), self.low, self.high))
        return jax.nn.gelu(self.network(inputs))

    def _validate(self) -> None:
        require(self, "units", self.units, ConditionUnits)
        require(self, "network", self.network, MLP)
        shapes = {self.units.center.shape, self.low.shape, self.high.shape}
        if shapes != {(self.network.in_features,)}:
            raise ValueError("NetworkBasis: the units and the bounds must fit the network's input.")


class Bases(Module):
    """One basis for each kind of term that a model has, which all such terms share."""

    linear: LinearBasis | None
    spline: SplineBasis | None
    network: NetworkBasis | None

    @classmethod
    def standard(cls, key: Array, kinds: set[str], features: int, size: int) -> "Bases":
        """Bases for conditions between -3 and 3, with `size` splines of each feature."""
        units, ends = ConditionUnits.of_width(features), np.full(features, 3.0)
        linear = spline = network = None
        if "linear" in kinds:
            linear = LinearBasis(np.zeros(features), np.eye(features))
        if "spline" in kinds:
            grid = np.linspace(-ends, ends, 4 * size)
            spline = SplineBasis.of(units, grid, np.ones(len(grid)), size)
        if "network" in kinds:
            layers = MLP(key, features, _HIDDEN, hidden=(_HIDDEN,))
            network = NetworkBasis(units, -ends, ends, layers)
        return cls(linear, spline, network)

    def shapes(self) -> dict[str, tuple[int, int]]:
        """For each kind, how many features its basis reads and how many functions it has."""
        shapes = {}
        if self.linear is not None:
            shapes["linear"] = self.linear.center.size, self.linear.center.size
        if self.spline is not None:
            shapes["spline"] = len(self.spline.lowest), self.spline.lowest.size
        if self.network is not None:
            shapes["network"] = self.network.network.in_features, self.network.network.out_features
        return shapes

    def placed(self, kinds: set[str], summary: DataSummary) -> Self:
        """The bases, with those of these kinds laid over the float64 conditions of the data."""
        assert summary.condition is not None
        counts = summary.weights if summary.condition_weights is None else summary.condition_weights
        columns, weights = summary.condition[counts > 0], counts[counts > 0]
        names = summary.features or range(columns.shape[1])
        new: dict[str, Module] = {}
        if "linear" in kinds:
            new["linear"] = LinearBasis.of(columns, weights, summary.dtype, names)
        for kind in kinds - {"linear"}:
            units = getattr(self, kind).units.fitted(summary.condition, counts)
            units = jax.tree.map(
                lambda x: x.astype(summary.dtype), units
            )  # As the model holds them.
            columns = units.on_host(summary.condition[counts > 0])
        if self.spline is not None and "spline" in kinds:
            new["spline"] = SplineBasis.of(units, columns, weights, self.spline.lowest.shape[1])
        if self.network is not None and "network" in kinds:
            margin = 0.05 * np.ptp(columns, axis=0)
            ends = {"low": columns.min(0) - margin, "high": columns.max(0) + margin}
            new["network"] = replace_unchecked(with_values(self.network, ends), units=units)
        return replace_unchecked(self, **new)

    def _validate(self) -> None:
        classes = {"linear": LinearBasis, "spline": SplineBasis, "network": NetworkBasis}
        for name, cls in classes.items():
            if getattr(self, name) is not None:
                require(self, name, getattr(self, name), cls)
