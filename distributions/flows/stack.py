"""Neural layers one after another, with the features in another order for each."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from jax import Array

from bijectors import Bijector, Permute, Scan, Sequential
from bijectors.kernels.initial_weights import split_key


class Stack(NamedTuple):
    """How a ready-made flow builds its layers.

    Attributes:
        owner: The flow's name, for errors.
        key: The random key for all the layers.
        depth: Their number.
        make: `make(key, features, transformer=, condition_features=)` builds one.
        condition_features: The length of the vector that they are given as a condition.
        shuffle: Whether to deal the features anew for each pair of layers, or only reverse them.
    """

    owner: str
    key: Array
    depth: int
    make: Callable[..., Bijector]
    condition_features: int | None
    shuffle: bool

    def of(self, features: int, transformer: Bijector) -> Scan:
        """The layers over vectors of this length."""
        options = {"transformer": transformer, "condition_features": self.condition_features}
        layers = (self.make(key, features, **options) for key in split_key(self.key, self.depth))
        return self.joined(layers, features)

    def joined(self, layers: Iterable[Bijector], *groups: int) -> Scan:
        """These layers, with the features reordered within consecutive groups of these sizes."""
        starts = np.cumsum([0, *groups])
        orders = [
            np.array(_permutations(size, self.depth, self.shuffle)) + start
            for size, start in zip(groups, starts, strict=False)
        ]
        pairs = zip(layers, np.concatenate(orders, 1), strict=True)
        return Scan([Sequential([layer, Permute(order)]) for layer, order in pairs])


def _permutations(features: int, depth: int, shuffle: bool) -> list[np.ndarray]:
    """The permutation after each layer. Together they leave the features in their first order."""
    orders = [np.arange(features)]
    for layer in range(1, depth):
        order = orders[-1][::-1]
        if shuffle and layer % 2 == 0:
            # Dealing into two piles parts any two features within log2(features) deals.
            order = np.concatenate([order[::2], order[1::2]])
        orders.append(order)
    after = [*orders[1:], orders[0]]
    return [np.argsort(order)[wanted] for order, wanted in zip(orders, after, strict=True)]
