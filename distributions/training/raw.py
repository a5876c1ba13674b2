"""`unconstrain` and its `build` as one program each. Called eagerly, a flow's compile dozens."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jax import Array

from bijectors.parameters import builder, unconstrain
from distributions.numerics.compiling import quick_jit


def unconstrained(model: Any, frozen: tuple[str, ...] = ()) -> tuple[dict[str, Array], Any]:
    """`unconstrain`, for a model whose leaves are all arrays."""
    return _raw(model, frozen), builder(model)


@partial(quick_jit, static_argnums=1)
def _raw(model: Any, frozen: tuple[str, ...]) -> dict[str, Array]:
    return unconstrain(model, freeze=frozen)[0]


@quick_jit
def built(build: Callable[[Any], Any], raw: dict[str, Array]) -> Any:
    """`build(raw)`."""
    return build(raw)
