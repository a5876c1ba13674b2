"""The coupling layer."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, is_traced
from bijectors.core import Bijector, Indices, Module, static
from bijectors.networks.conditioner import Conditioner
from bijectors.networks.user_network import UserNetwork
from bijectors.neural.layer import VectorLayer
from bijectors.neural.template import count_parameters, transform


class Coupling(VectorLayer):
    """`y[mask] = x[mask]` and `y[~mask] = transformer(x[~mask]; network(x[mask], condition))`.

    Dinh et al., "Density estimation using Real NVP" (2017). Both directions cost one pass of the
    network. A fresh layer applies the transformer as it was given, so by default it is the
    identity.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors.
        transformer: An elementwise bijector from the reals onto the reals, whose unconstrained
            parameters the network offsets. The default is `Affine()`.
        mask: One boolean per feature, true for those that pass unchanged and that the network
            sees. The default is the first `features // 2`.
        hidden: The widths of the network's hidden layers.
        activation: `"gelu"`, `"relu"`, `"leaky_relu"`, `"silu"`, `"elu"`, `"softplus"` or `"tanh"`.
        condition_features: The length of the condition, if there is one.
        conditioner: `make(key, n_in, n_out)`, which returns your own network from one vector to
            one vector, in place of the one that `hidden` and `activation` describe. It has to be
            a pytree; its float arrays are trained and all else is held static.

    Examples:
        >>> import jax
        >>> layer = Coupling(jax.random.key(0), 3, mask=[True, False, True])
        >>> layer.forward([1.0, 2.0, 3.0]).tolist()
        [1.0, 2.0, 3.0]
    """

    mask: Indices = static()

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        transformer: Bijector | None = None,
        mask: Numbers | None = None,
        hidden: Sequence[int] = (64, 64),
        activation: str = "gelu",
        condition_features: int | None = None,
        conditioner: Callable[[Array, int, int], Any] | None = None,
    ) -> None:
        hidden = self._start(features, transformer, hidden, activation, condition_features)
        self.mask = np.arange(features) < features // 2 if mask is None else mask
        self._settle_mask()
        n_in, n_out = self._network_sizes()
        if conditioner is None:
            network: Module = Conditioner(key, n_in, hidden, n_out, activation)
        elif callable(conditioner):
            network = UserNetwork(key, conditioner, n_in, n_out)
        else:
            raise TypeError(
                "Coupling: conditioner must be a function make(key, n_in, n_out) that returns a "
                f"network, got a {type(conditioner).__name__}."
            )
        self.conditioner = network

    def _settle_mask(self) -> None:
        if is_traced(self.mask):
            raise TypeError("Coupling: mask is part of the structure, so pass a NumPy array.")
        mask = np.asarray(self.mask)
        if mask.shape != (self.features,) or not np.isin(mask, (0, 1)).all():
            raise ValueError(
                f"Coupling: mask must hold one boolean for each of {self.features} features, "
                f"got {mask.tolist()}."
            )
        if mask.all():
            raise ValueError("Coupling: mask is true everywhere, so no feature is transformed.")
        self.mask = Indices(mask.astype(bool))

    def _network_sizes(self) -> tuple[int, int]:
        kept = int(self.mask.array.sum())
        n_in = max(kept + (self.condition_features or 0), 1)
        return n_in, count_parameters(self.transformer) * (self.features - kept)

    def _check(self) -> None:
        self._settle_mask()
        super()._check()

    def _validate(self) -> None:
        super()._validate()
        if not isinstance(self.conditioner, Conditioner | UserNetwork):
            raise TypeError("Coupling: to use another network, build a layer with conditioner=.")
        self._check_conditioner(*self._network_sizes())

    def _transform(self, x: Array, context: list[Array], inverse: bool) -> tuple[Array, Array]:
        order = np.argsort(~self.mask.array, kind="stable")
        kept, free = jnp.split(_reorder(x, order), [int(self.mask.array.sum())])
        seen = jnp.concatenate([kept, *context])
        outputs = self.conditioner(seen if len(seen) else jnp.zeros_like(x[:1]))
        outputs = outputs.reshape(count_parameters(self.transformer), *free.shape)
        free, log_det = transform(self.transformer, outputs, free, inverse=inverse)
        return _reorder(jnp.concatenate([kept, free]), np.argsort(order)), log_det


def _reorder(x: Array, order: np.ndarray) -> Array:
    return x if (np.diff(order) > 0).all() else x[order]
