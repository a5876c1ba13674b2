"""A prior that keeps a network from making a flow's tails far lighter than its rows can show.

The tailweights of stacked layers multiply into one exponent. A network that sharpens the bulk with
them leaves a new row just outside it a million nats down, and few held-out rows seldom show that.
"""

import jax
import numpy as np

from bijectors import Coupling, MaskedAutoregressive
from bijectors.core import Module
from bijectors.core.module import all_modules
from bijectors.networks.conditioner import Conditioner
from bijectors.neural.template import parameter_paths

_PRECISION = 1000.0


def tail_precisions(model: Module) -> dict[str, np.ndarray]:
    """By path, the precisions of the last weights of each conditioner that sets a tailweight."""
    found = {}
    for prefix, layer in all_modules(model):
        if isinstance(layer, Coupling | MaskedAutoregressive) and isinstance(
            network := layer.conditioner, Conditioner
        ):
            *stacked, outputs, _ = network.layers[-1].weight.shape
            first = (0,) * len(stacked)
            template = jax.tree.map(lambda x, i=first: np.asarray(x)[i], layer.transformer)
            chosen = np.array([path.endswith("tailweight") for path in parameter_paths(template)])
            if chosen.any():
                spread = np.repeat if isinstance(layer, Coupling) else np.tile
                path = f"{prefix}conditioner.layers.{len(network.layers) - 1}.weight"
                found[path] = _PRECISION * spread(chosen, outputs // len(chosen))[:, None]
    return found
