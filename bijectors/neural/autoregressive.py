"""The masked autoregressive layer."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.core import Bijector, require
from bijectors.kernels.masked import in_parallel
from bijectors.kernels.substitution import in_turn
from bijectors.networks.conditioner import Conditioner
from bijectors.neural.circular import is_circular, on_circle
from bijectors.neural.layer import VectorLayer
from bijectors.neural.template import count_parameters, transform


class MaskedAutoregressive(VectorLayer):
    """`y[i] = transformer(x[i]; network(y[:i], condition))`.

    Papamakarios et al., "Masked Autoregressive Flow for Density Estimation" (2017). `inverse`, and
    so `log_prob`, is one parallel pass of the network. `forward` finds the features in turn, but
    computes each hidden unit only once, so it too does the work of about one pass, or for angles
    one for each. `Inverse` of this layer is an inverse autoregressive flow. A fresh layer applies
    the transformer as it was given, so by default it is the identity.

    Args:
        key: A random key for the network's weights.
        features: The length of the vectors.
        transformer: An elementwise bijector whose unconstrained parameters the network offsets.
            The default is `Affine()`. It maps the reals, or an interval that holds every feature,
            onto itself. With a `CircularSpline` all features are angles.
        hidden: The widths of the network's hidden layers. With a width under `features`, some
            features do not see those just before them.
        activation: `"gelu"`, `"relu"`, `"leaky_relu"`, `"silu"`, `"elu"`, `"softplus"` or `"tanh"`.
        condition_features: The length of the condition, if there is one.

    Examples:
        >>> import jax
        >>> layer = MaskedAutoregressive(jax.random.key(0), 2, condition_features=1)
        >>> layer.inverse([1.0, 2.0], condition=[0.5]).tolist()
        [1.0, 2.0]
    """

    def __init__(
        self,
        key: Array,
        features: int,
        *,
        transformer: Bijector | None = None,
        hidden: Sequence[int] = (64, 64),
        activation: str = "gelu",
        condition_features: int | None = None,
    ) -> None:
        hidden = self._set_up(features, transformer, hidden, activation, condition_features)
        n_in, n_out = self._network_sizes()
        self.conditioner = Conditioner(key, n_in, hidden, n_out, activation)

    def _network_sizes(self) -> tuple[int, int]:
        n_in = self._inputs_per_feature * self.features + (self.condition_features or 0)
        return n_in, count_parameters(self.transformer) * self.features

    def _validate(self) -> None:
        super()._validate()
        require(self, "conditioner", self.conditioner, Conditioner)
        self._check_conditioner(*self._network_sizes())

    def _degrees(self) -> list[np.ndarray]:
        """For each input, hidden unit and output, how many leading features it may depend on."""
        features, conditions = self.features, self.condition_features or 0
        _, *hidden, n_out = self.conditioner.sizes
        # Units of degree 0 carry the condition to the first feature, and are useless without one.
        lowest = 0 if conditions or features == 1 else 1
        seen = np.repeat(np.arange(1, features + 1), self._inputs_per_feature)
        return [
            np.concatenate([np.zeros(conditions, int), seen]),
            *(lowest + np.arange(width) * (features - lowest) // width for width in hidden),
            np.repeat(np.arange(features), n_out // features),
        ]

    def _transform(self, x: Array, context: list[Array], inverse: bool) -> tuple[Array, Array]:
        if is_circular(self.transformer):
            return self._transform_angles(x, context, inverse)
        network = self.conditioner.masked(self._degrees())
        each = functools.partial(transform, self.transformer, inverse=inverse)
        return (in_parallel if inverse else in_turn)(network, each, x, context)

    def _transform_angles(
        self, x: Array, context: list[Array], inverse: bool
    ) -> tuple[Array, Array]:
        """The paper's own way: each pass of the whole network gets one more feature right."""
        network = self.conditioner.pruned(self._degrees())

        def one_pass(y: Array, _: None = None) -> tuple[Array, Array]:
            outputs = network(jnp.concatenate([*context, on_circle(y)]))
            outputs = outputs.reshape(len(x), len(outputs) // len(x), *x.shape[1:]).swapaxes(0, 1)
            return transform(self.transformer, outputs, x, inverse=inverse)

        if inverse:
            return one_pass(x)
        y, log_dets = jax.lax.scan(one_pass, x, length=len(x))
        return y, log_dets[-1]
