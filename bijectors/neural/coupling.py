"""The coupling layer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Numbers, Shape, is_traced, reshape_event
from bijectors.core import Bijector, Indices, Module, static
from bijectors.kernels.products import column
from bijectors.networks.conditioner import Conditioner
from bijectors.networks.convolution import ImageConditioner
from bijectors.networks.residual import ResidualConditioner
from bijectors.networks.user_network import UserNetwork
from bijectors.neural.circular import is_circular, on_circle
from bijectors.neural.layer import VectorLayer
from bijectors.neural.template import count_parameters, transform


class Coupling(VectorLayer):
    """`y[mask] = x[mask]` and `y[~mask] = transformer(x[~mask]; network(x[mask], condition))`.

    Dinh et al., "Density estimation using Real NVP" (2017). Both directions cost one pass of the
    network. A fresh layer applies the transformer as it was given, so by default it is the
    identity.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors, or the shape of an event. An image of shape
            `(height, width, channels)` gets a convolutional network.
        transformer: An elementwise bijector whose unconstrained parameters the network offsets.
            The default is `Affine()`. It maps the reals, or an interval that holds every feature,
            onto itself. With a `CircularSpline` all features are angles.
        mask: One boolean per feature, true for those that pass unchanged and that the network
            sees. Or `"checkerboard"`, the default for an image, or `"channels"`, the first half
            of the last axis and the default otherwise. A leading `~` gives the other half.
        hidden: The widths of the network's hidden layers, or their channels for an image.
        activation: `"gelu"`, `"relu"`, `"leaky_relu"`, `"silu"`, `"elu"`, `"softplus"` or `"tanh"`.
        condition_features: The length of the condition, if there is one.
        conditioner: `make(key, n_in, n_out)`, which returns your own network from one vector to
            one vector, in place of the one that `hidden` and `activation` describe. For an image it
            maps `(height, width, n_in)` to `(height, width, n_out)`. It has to be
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
        features: int | Sequence[int],
        *,
        transformer: Bijector | None = None,
        mask: Numbers | str | None = None,
        hidden: Sequence[int] = (64, 64),
        activation: str = "gelu",
        condition_features: int | None = None,
        conditioner: Callable[[Array, int, int], Any] | None = None,
    ) -> None:
        shape = tuple(features) if isinstance(features, Iterable) else (features,)
        sizes: Any = shape[0] if len(shape) == 1 else shape
        hidden = self._set_up(sizes, transformer, hidden, activation, condition_features)
        if mask is None:
            mask = "checkerboard" if len(shape) == 3 else "channels"
        self.mask = cast(Indices, _named_mask(mask, shape) if isinstance(mask, str) else mask)
        self._settle_mask()
        kind = ImageConditioner if len(shape) == 3 else Conditioner
        if conditioner is None:
            n_in, n_out = self._network_sizes(len(shape) == 3, False)
            network: Module = kind(key, n_in, hidden, n_out, activation)
        elif callable(conditioner):
            n_in, n_out = self._network_sizes(len(shape) == 3, self._splits_channels)
            network = conditioner(key, n_in, n_out)
            if not isinstance(network, ResidualConditioner):  # Its outputs start at 0 already.
                network = UserNetwork(network, n_in, n_out, shape[:2] if len(shape) == 3 else ())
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
        if mask.shape != self._sizes or not np.isin(mask, (0, 1)).all():
            raise ValueError(
                f"Coupling: mask must hold one boolean for each of {self.features} features, "
                f"got {mask.tolist() if mask.size < 100 else mask.shape}."
            )
        if mask.all():
            raise ValueError("Coupling: mask is true everywhere, so no feature is transformed.")
        self.mask = Indices(mask.astype(bool))

    @property
    def _sizes(self) -> Shape:
        features: Any = self.features
        return features if isinstance(features, tuple) and features else (features,)

    @property
    def _splits_channels(self) -> bool:
        """Whether an image's mask keeps the first or the last few channels of every pixel."""
        mask = self.mask.array
        return mask.ndim == 3 and (mask == mask[0, 0]).all() and np.diff(mask[0, 0]).sum() == 1

    @property
    def _convolutional(self) -> bool:
        own = isinstance(self.conditioner, ImageConditioner | ResidualConditioner)
        return len(self._sizes) == 3 and (own or bool(getattr(self.conditioner, "pixels", ())))

    @property
    def _by_channels(self) -> bool:
        """Whether the network is given the kept channels alone, and answers for the others."""
        plain = isinstance(self.conditioner, ImageConditioner)
        return self._convolutional and self._splits_channels and not plain

    def _network_sizes(self, convolutional: bool, by_channels: bool) -> tuple[int, int]:
        conditions, each = self.condition_features or 0, count_parameters(self.transformer)
        if convolutional and not by_channels:  # The network also sees the mask.
            channels = self._sizes[-1]
            return (self._inputs_per_feature + 1) * channels + conditions, each * channels
        mask = self.mask.array[0, 0] if convolutional else self.mask.array
        kept, free = int(mask.sum()), int((~mask).sum())
        return max(self._inputs_per_feature * kept + conditions, 1), each * free

    def _check(self) -> None:
        self._settle_mask()
        super()._check()

    def _validate(self) -> None:
        super()._validate()
        if not (self._convolutional or isinstance(self.conditioner, Conditioner | UserNetwork)):
            raise TypeError("Coupling: to use another network, build a layer with conditioner=.")
        self._check_conditioner(*self._network_sizes(self._convolutional, self._by_channels))

    def _evaluate(self, x: Array, condition: Array | None, inverse: bool) -> tuple[Array, Array]:
        if not self._by_channels:
            return super()._evaluate(x, condition, inverse)
        mask = self.mask.array[0, 0]
        order = 1 if mask[0] else -1
        kept, free = jnp.split(x, [int((mask == mask[0]).sum())], -1)[::order]
        planes = [jnp.moveaxis(self._seen(jnp.moveaxis(kept, -1, 0)), 0, -1)]
        for part in self._context(condition, x[..., 0, 0, :]):
            planes.append(part[..., None, None, :] + jnp.zeros_like(x[..., :1]))
        outputs = self.conditioner(jnp.concatenate(planes, -1))
        # With the channels first, a transformer's vector lanes run over the pixels.
        free = jnp.moveaxis(free, -1, 0)
        outputs = jnp.moveaxis(outputs, -1, 0)
        outputs = outputs.reshape(count_parameters(self.transformer), *free.shape)
        free, log_det = transform(self.transformer, outputs, free, inverse=inverse)
        y = jnp.concatenate([kept, jnp.moveaxis(free, 0, -1)][::order], -1)
        return y, log_det.sum((0, -2, -1))

    def _transform(self, x: Array, context: list[Array], inverse: bool) -> tuple[Array, Array]:
        mask = self.mask.array.ravel()
        order = np.argsort(~mask, kind="stable")
        kept, free = jnp.split(_reorder(x, order), [int(mask.sum())])
        if self._convolutional:
            outputs = self._convolved(x, context)[:, ~mask]
        else:
            seen = jnp.concatenate([self._seen(kept), *context])
            outputs = self.conditioner(seen if len(seen) else jnp.zeros_like(x[:1]))
            outputs = outputs.reshape(count_parameters(self.transformer), *free.shape)
        free, log_det = transform(self.transformer, outputs, free, inverse=inverse)
        return _reorder(jnp.concatenate([kept, free]), np.argsort(order)), log_det

    def _seen(self, x: Array) -> Array:
        return on_circle(x) if is_circular(self.transformer) else x

    def _convolved(self, x: Array, context: list[Array]) -> Array:
        """The outputs for every feature, kept or not, with shape `(parameters, *x.shape)`."""
        (height, width, channels), batch = self._sizes, x.shape[1:]
        mask, each = column(self.mask.array.ravel(), x), count_parameters(self.transformer)
        zero = jnp.zeros_like(x)

        def image(rows: Array) -> Array:
            depth = len(rows) // (height * width)
            return jnp.moveaxis(rows, 0, -1).reshape(*batch, height, width, depth)

        planes = [image(self._seen(jnp.where(mask, x, 0))), image(zero + mask)]
        for part in context:
            planes.append(jnp.moveaxis(part, 0, -1)[..., None, None, :] + image(zero)[..., :1])
        outputs = self.conditioner(jnp.concatenate(planes, -1))
        outputs = reshape_event(outputs, 3, (height * width * channels, each))
        return jnp.moveaxis(outputs, (-1, -2), (0, 1))


def _named_mask(name: str, shape: Shape) -> np.ndarray:
    positions = np.indices(shape)
    if name.removeprefix("~") == "checkerboard":
        mask = positions[: 2 if len(shape) == 3 else None].sum(0) % 2 == 1
    elif name.removeprefix("~") == "channels":
        mask = positions[-1] < shape[-1] // 2
    else:
        raise ValueError(
            f'Coupling: a named mask is "checkerboard" or "channels", with or without a leading '
            f'"~", got {name!r}.'
        )
    return ~mask if name.startswith("~") else mask


def _reorder(x: Array, order: np.ndarray) -> Array:
    return x if (np.diff(order) > 0).all() else x[order]
