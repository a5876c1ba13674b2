"""What the elementwise bijectors share."""

from typing import Any

import numpy as np
from jax import Array

from bijectors.arrays import is_traced
from bijectors.core import Bijector


class Increasing(Bijector):
    """An elementwise bijector that increases whatever its parameters are."""

    def _increasing(self, condition: Array | None) -> bool:
        return True


def concrete(parameter: Array) -> Any:
    """A known parameter in NumPy, so that a bound worked out from it stays known under `jit`."""
    return parameter if is_traced(parameter) else np.asarray(parameter)
