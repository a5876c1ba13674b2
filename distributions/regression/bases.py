"""The functions of the condition that each kind of term is a weighted sum of."""

from collections.abc import Sequence
from dataclasses import field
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
from distributions.regression.covariates import Covariates
from distributions.regression.products import ProductBasis
from distributions.regression.splines import SplineBasis
from distributions.stats.summary import DataSummary
from distributions.trainable import named

_HIDDEN = 64
_ROWS_SCREENED, _COLUMNS_SCREENED = 2**14, 4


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

    def least_squares(
        self, columns: np.ndarray, summary: DataSummary
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights that best predict the data which the basis was laid over, and the rest."""
        basis, shares = values_of(self), summary.weights / summary.weights.sum()
        functions = (columns - basis["center"]) @ basis["whitening"]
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
    """One basis for each kind of term that a model has, which all such terms share.

    Splines read the columns of numbers. Lines and networks read factors too, as contrasts.
    """

    linear: LinearBasis | None
    spline: SplineBasis | None
    network: NetworkBasis | None
    product: ProductBasis | None = field(default=None, init=False)

    @classmethod
    def standard(
        cls, key: Array, kinds: set[str], covariates: Covariates, size: int, products: int
    ) -> "Bases":
        """Bases for conditions between -3 and 3, with `size` splines of each number."""
        numbers, width = len(covariates.numeric), len(covariates.contrast_names())
        linear = spline = network = None
        if "linear" in kinds:
            linear = LinearBasis(np.zeros(width), np.eye(width))
        if "spline" in kinds and numbers:
            grid = np.linspace([-3.0] * numbers, 3.0, 4 * size)
            spline = SplineBasis.of(ConditionUnits.of_width(numbers), grid, np.ones(4 * size), size)
        if "network" in kinds:
            layers, ends = MLP(key, width, _HIDDEN, hidden=(_HIDDEN,)), np.full(width, 3.0)
            network = NetworkBasis(ConditionUnits.of_width(width), -ends, ends, layers)
        product = ProductBasis.unused(products) if products else None
        return cls(linear, spline, network).replace(product=product)

    def __call__(self, covariates: Covariates, condition: Array) -> dict[str, Array]:
        """The functions of each kind."""
        found = {}
        for kind, basis in (("linear", self.linear), ("network", self.network)):
            if basis is not None:
                found[kind] = basis(covariates.contrasts(condition))
        numbers = covariates.numbers(condition)
        found["spline"] = numbers[..., :0] if self.spline is None else self.spline(numbers)
        if self.product is not None:
            found["product"] = self.product(covariates, condition, found["spline"])
        return found

    def sizes(self, covariates: Covariates) -> dict[str, int]:
        """The number of functions of each kind that can read these covariates."""
        sizes, width = {}, len(covariates.contrast_names())
        if self.linear is not None and self.linear.center.size == width:
            sizes["linear"] = width
        if self.spline is not None and len(self.spline.lowest) == len(covariates.numeric):
            sizes["spline"] = self.spline.lowest.size
        if self.network is not None and self.network.network.in_features == width:
            sizes["network"] = self.network.network.out_features
        if self.product is not None:
            sizes["product"] = self.product.centers.size
        return sizes | ({"level": covariates.level_count} if covariates.factors else {})

    def groups(
        self, kind: str, covariates: Covariates
    ) -> tuple[np.ndarray, list[tuple[int, ...]]] | None:
        """For each function of a penalised kind: the number of its prior, and its covariates."""
        if kind == "spline" and self.spline is not None:
            each = self.spline.lowest.shape[1]
            return self.spline.groups(), [(i,) for i in covariates.numeric for _ in range(each)]
        if kind == "product" and self.product is not None:
            pairs = np.asarray(self.product.columns, int).T.tolist()
            return self.product.groups(covariates), [*map(tuple, pairs)]
        columns = [factor.column for factor in covariates.factors for _ in factor.levels]
        return (np.array(columns), [(i,) for i in columns]) if kind == "level" else None

    def placed(self, kinds: set[str], covariates: Covariates, summary: DataSummary) -> Self:
        """The bases, with those of these kinds laid over the float64 conditions of the data."""
        assert summary.condition is not None
        counts = summary.weights if summary.condition_weights is None else summary.condition_weights
        condition, weights = summary.condition[counts > 0], counts[counts > 0]

        def standardised(basis: Any, columns: np.ndarray) -> tuple[ConditionUnits, np.ndarray]:
            units = basis.units.fitted(columns, weights)
            units = jax.tree.map(lambda x: x.astype(summary.dtype), units)  # As the model will be.
            return units, units.on_host(columns)

        new: dict[str, Any] = {"spline": self.spline}
        if self.linear is not None and "linear" in kinds:
            names = named(covariates.contrast_names(), summary.features or covariates.names)
            new["linear"] = LinearBasis.of(
                covariates.contrasts(condition), weights, summary.dtype, names
            )
        if self.spline is not None and "spline" in kinds:
            units, columns = standardised(self.spline, covariates.numbers(condition))
            new["spline"] = SplineBasis.of(units, columns, weights, self.spline.lowest.shape[1])
        if self.network is not None and "network" in kinds:
            units, columns = standardised(self.network, covariates.contrasts(condition))
            margin = 0.05 * np.ptp(columns, axis=0)
            ends = {"low": columns.min(0) - margin, "high": columns.max(0) + margin}
            new["network"] = replace_unchecked(with_values(self.network, ends), units=units)
        if self.product is not None and "product" in kinds:
            rows = np.random.default_rng(0).permutation(len(weights))[:_ROWS_SCREENED]
            data = summary.data[counts > 0].reshape(len(weights), -1)[rows, :_COLUMNS_SCREENED]
            numbers = covariates.numbers(condition := condition[rows].astype(np.float64))
            splines = numbers if self.spline is None else new["spline"].on_host(numbers)
            new["product"] = ProductBasis.of(
                self.product.centers.size, covariates, condition, splines, data, weights[rows]
            )
        return replace_unchecked(self, **new)

    def _validate(self) -> None:
        classes = {"linear": LinearBasis, "spline": SplineBasis, "network": NetworkBasis}
        for name, cls in (classes | {"product": ProductBasis}).items():
            if getattr(self, name) is not None:
                require(self, name, getattr(self, name), cls)
