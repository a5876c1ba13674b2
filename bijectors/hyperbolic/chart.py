"""The shapes of maps between n coordinates and the n + 1 of the hyperboloid."""

from collections.abc import Sequence

from bijectors.arrays import Shape


def resized(owner: object, shape: Sequence[int], change: int) -> Shape:
    """`shape` with `change` added to its last axis, which must keep a coordinate."""
    if not shape or min(shape[-1], shape[-1] + change) < 1:
        raise ValueError(
            f"{type(owner).__name__}: expected vectors of {max(1, 1 - change)} or more "
            f"coordinates, got shape {tuple(shape)}."
        )
    return (*shape[:-1], shape[-1] + change)
