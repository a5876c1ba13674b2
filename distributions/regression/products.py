"""Interactions: products of two covariates' functions, chosen from the data to fill a fixed room.

A covariate's functions are its line and its curves, or the indicators of its levels. All their
products would be too many, so the room goes to those with the most to gain: the smooth before the
rough, and first in the pairs where the residuals of an additive fit show a pattern. Whether a pair
is then used is for the likelihood to say.
"""

import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import namespace
from bijectors.core import Module, Param, param
from bijectors.core.module import unchecked
from distributions.regression.covariates import Covariates, Factor

_FOR_TWO_NUMBERS = 48
_ROOM, _ROOM_FOR_A_LEVEL = 96, 4
_MOST_LEVELS = 256  # Of a factor that interacts.
_SCREENED = 3  # The functions of a number by which its pairs are ranked.
_SWEEPS = 3


class ProductBasis(Module):
    """Products of two functions that have mean 0, less their own means.

    Attributes:
        columns: Shape `(2, size)`: the two covariates of each product. Room that is unused has 0
            for both.
        orders: Likewise, which spline or which level of each.
        shares: Likewise, the means of those functions.
        centers: The means of the products.
    """

    columns: Param = param(trainable=False)
    orders: Param = param(trainable=False)
    shares: Param = param(trainable=False)
    centers: Param = param(trainable=False)

    @classmethod
    def unused(cls, size: int) -> "ProductBasis":
        """Room for this many products."""
        zeros = np.zeros((2, size))
        return cls(zeros, zeros, zeros, zeros[0])

    @classmethod
    def of(
        cls,
        size: int,
        covariates: Covariates,
        condition: np.ndarray,
        splines: np.ndarray,
        data: np.ndarray,
        weights: np.ndarray,
    ) -> "ProductBasis":
        """The `size` most promising products for these rows, with these values of the splines."""
        weights = weights / weights.sum()
        functions, starts = _marginals(covariates, condition, splines)
        means = weights @ functions
        functions = functions - means
        layers = _layers(covariates, starts, weights @ functions**2, splines.shape[1])
        targets = _residual_patterns(covariates, condition, splines, data, weights)
        chosen = _fill(size, layers, _pair_scores(functions, layers, targets, weights))
        index, columns = np.zeros((2, 2, size), int)
        for slot, (pair, places) in enumerate(chosen):
            columns[:, slot], index[:, slot] = pair, places
        used = columns[0] != columns[1]
        centers = weights @ (functions[:, index[0]] * functions[:, index[1]])
        fields = {"columns": columns, "orders": index - starts[columns], "shares": means[index]}
        fields["centers"] = centers
        return unchecked(cls, {name: np.where(used, x, 0.0) for name, x in fields.items()})

    def __call__(self, covariates: Covariates, condition: Array, splines: Array) -> Array:
        functions, starts = _marginals(covariates, condition, splines)
        index = jnp.take(starts, self.columns.astype(int), mode="clip") + self.orders.astype(int)
        left, right = (
            jnp.take(functions, index[i], axis=-1, mode="clip") - self.shares[i] for i in range(2)
        )
        return jnp.where(self.columns[0] != self.columns[1], left * right - self.centers, 0)

    def groups(self, covariates: Covariates) -> np.ndarray:
        """For each product, a number: each pair has one for its lines, and one for its curves."""
        columns, orders = np.asarray(self.columns, int), np.asarray(self.orders)
        curved = (np.isin(columns, covariates.numeric) & (orders > 0)).any(0)
        return np.unique([*columns, curved], axis=1, return_inverse=True)[1].ravel()

    def _validate(self) -> None:
        shapes = {self.columns.shape, self.orders.shape, self.shares.shape}
        if self.centers.ndim != 1 or shapes != {(2, *self.centers.shape)}:
            raise ValueError("ProductBasis: each product needs two functions.")


def pair_count(covariates: Covariates) -> int:
    """How many pairs of covariates may interact."""
    count = len(covariates.numeric) + len(_interacting(covariates))
    return count * (count - 1) // 2


def room_for(covariates: Covariates, splines: int, most: int) -> int:
    """How many products to keep, with `splines` functions of each number."""
    widths = [len(_free_levels(x)) for x in _interacting(covariates)]
    widths, numbers = [x for x in widths if x <= most], len(covariates.numeric)
    wanted = numbers * (numbers - 1) // 2 * min(_FOR_TWO_NUMBERS, (splines - 1) ** 2)
    wanted += numbers * sum(widths) * (splines - 1)
    wanted += sum(a * b for a, b in itertools.combinations(widths, 2) if a * b <= most)
    return min(wanted, _ROOM + _ROOM_FOR_A_LEVEL * sum(widths), most)


def _interacting(covariates: Covariates) -> list[Factor]:
    return [x for x in covariates.factors if 1 < len(x.levels) <= _MOST_LEVELS]


def _free_levels(factor: Factor) -> range:
    """Of two centred indicators, one is minus the other."""
    return range(len(factor.levels) == 2, len(factor.levels))


def _marginals(covariates: Covariates, condition: Any, splines: Any) -> tuple[Any, np.ndarray]:
    """The splines and then the indicators, and where those of each column start."""
    starts, parts = np.zeros(len(covariates.names), int), [splines]
    each = splines.shape[-1] // max(len(covariates.numeric), 1)
    starts[covariates.numeric] = each * np.arange(len(covariates.numeric))
    for factor in _interacting(covariates):
        starts[factor.column] = sum(part.shape[-1] for part in parts)
        parts.append(factor.indicators(condition))
    return namespace(*parts).concatenate(parts, -1), starts


class _Layer(NamedTuple):
    """Functions of one covariate that are taken together, and their variance under the prior."""

    places: list[int]
    variance: float


def _layers(
    covariates: Covariates, starts: np.ndarray, variances: np.ndarray, splines: int
) -> dict[int, list[_Layer]]:
    """For each column that varies, its layers from the smoothest on."""
    layers = {}
    for column in covariates.numeric:
        # The second line is as long as the covariate's tail, and a product of it would explode.
        places = starts[column] + np.delete(np.arange(splines // len(covariates.numeric)), 1)
        layers[column] = [_Layer([i], variances[i]) for i in places if variances[i] > 1e-12]
    for factor in _interacting(covariates):
        places = starts[factor.column] + np.array(_free_levels(factor))
        seen = places[variances[places] > 1e-12].tolist()
        layers[factor.column] = [_Layer(seen, 1.0)] if seen else []
    return {column: layers[column] for column in sorted(layers) if layers[column]}


def _residual_patterns(
    covariates: Covariates,
    condition: np.ndarray,
    splines: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """What a rough additive fit leaves of the data, and what another leaves of the size of that."""
    ridge = 1 / len(weights)
    gram = splines.T @ (weights[:, None] * splines) + ridge * np.eye(splines.shape[1])
    solver = np.linalg.solve(gram, splines.T * weights)
    groups = [factor.positions(condition) for factor in covariates.factors]

    def residuals(y: np.ndarray) -> np.ndarray:
        y = np.clip(y, *np.quantile(y, [0.002, 0.998]))
        for _ in range(_SWEEPS):
            y = y - weights @ y
            y = y - splines @ (solver @ y)
            for rows in groups:
                y = (
                    y
                    - (np.bincount(rows, weights * y) / (np.bincount(rows, weights) + ridge))[rows]
                )
        return y / (np.abs(y).max() or 1.0)

    first = [residuals(y) for y in data.T]
    return np.array(first + [residuals(np.abs(y)) for y in first])


def _pair_scores(
    functions: np.ndarray, layers: dict[int, list[_Layer]], targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each two columns that have layers, the z-score of a test that they do not interact."""
    if not layers:
        return np.zeros((0, 0))
    places = [[i for x in own[:_SCREENED] for i in x.places] for own in layers.values()]
    sizes = np.array([*map(len, places)])
    leading, firsts = functions[:, np.concatenate(places)], np.cumsum(sizes) - sizes
    counts, scores = np.outer(sizes, sizes), []
    for target in targets * weights:
        sums = leading.T @ (target[:, None] * leading)
        squares = (leading**2).T @ (target[:, None] * leading) ** 2
        chi_squares = sums**2 / np.maximum(squares, np.finfo(float).tiny)
        totals = np.add.reduceat(np.add.reduceat(chi_squares, firsts, 0), firsts, 1)
        scores.append((totals - counts) / np.sqrt(2 * counts))
    return np.max(scores, 0).clip(0)


def _fill(
    size: int, layers: dict[int, list[_Layer]], scores: np.ndarray
) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """The two columns and the places of the two functions of each product that gets room."""
    columns, candidates = list(layers), []
    pairs = sorted(itertools.combinations(range(len(columns)), 2), key=lambda x: -scores[x])
    for i, j in pairs[:size]:
        for a, b in itertools.product(layers[columns[i]], layers[columns[j]]):
            # Rounded, so that rounding errors break no ties.
            promise = np.round(np.log(a.variance * b.variance * (1 + scores[i, j] ** 2)), 3)
            candidates.append((-promise, (columns[i], columns[j]), a.places, b.places))
    chosen: list[Any] = []
    for _, pair, left, right in sorted(candidates):
        if len(chosen) + len(left) * len(right) <= size:
            chosen += [(pair, places) for places in itertools.product(left, right)]
    return sorted(chosen)
