"""One bijector for each slice of a vector."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from bijectors.arrays import Shape, broadcast_batches, check_event_shape
from bijectors.composite.sequential import Group
from bijectors.constraints.base import Constraint, Interval, is_real
from bijectors.constraints.derived import Blocks, Image, join_intervals, split_interval, split_last
from bijectors.core import Call, Mapped, static

_MAX_LENGTH = 2**24  # Its domain has bounds for each coordinate, which a file could inflate.


class Blockwise(Group):
    """`y = [f_1(x_1), ..., f_n(x_n)]` for consecutive slices `x_i` of the last axis.

    Attributes:
        bijectors: Elementwise bijectors, or ones from vectors to vectors of any length. If
            one takes larger events, such as images, the slices are of their channels.
        sizes: The length of each one's slice of the input.

    Examples:
        >>> from bijectors import Exp, Identity
        >>> Blockwise([Identity(), Exp()], sizes=[2, 1]).forward([0, 0, 0]).tolist()
        [0.0, 0.0, 1.0]
    """

    sizes: Sequence[int] = static()

    @property
    def event_ndims_in(self) -> int:
        return max(1, *(member.event_ndims_in for member in self.bijectors))

    @property
    def batch_shape(self) -> Shape:
        if (ndims := self.event_ndims_in) > 1:  # The other axes have no length yet.
            rest = (
                m.batch_shape[: max(len(m.batch_shape) + m.event_ndims_in - ndims, 0)]
                for m in self.bijectors
            )
            return broadcast_batches(self, *rest)
        pairs = zip(self.bijectors, self.sizes, strict=False)
        return broadcast_batches(self, *(m._batch_shape_within(self, (n,)) for m, n in pairs))

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        return self._shape_after(shape, False)

    def inverse_event_shape(self, shape: Sequence[int]) -> Shape:
        return self._shape_after(shape, True)

    def _shape_after(self, shape: Sequence[int], inverse: bool) -> Shape:
        sizes = self._sizes(inverse)
        check_event_shape(self, shape, (*[None] * (self.event_ndims_in - 1), sum(sizes)))
        for member, size in zip(self.bijectors, sizes, strict=True):
            block = (*shape[:-1], size)
            if (
                member.event_ndims_in > 1
                and (after := member._output_shape(block, inverse)) != block
            ):
                raise ValueError(
                    f"Blockwise: a member that takes more than vectors must keep their shape, but "
                    f"{type(member).__name__} maps {block} to {after}."
                )
        return (*shape[:-1], sum(self._sizes(not inverse)))

    def _sizes(self, inverse: bool) -> Shape:
        """The lengths of the slices that the given direction takes."""
        if not inverse:
            return tuple(self.sizes)
        pairs = zip(self.bijectors, self.sizes, strict=True)
        return tuple(
            n if m.event_ndims_in > 1 else m.forward_event_shape((n,))[0] for m, n in pairs
        )

    def _validate(self) -> None:
        sizes = self.sizes
        if not (
            isinstance(sizes, tuple) and sizes and all(type(n) is int and n > 0 for n in sizes)
        ):
            raise ValueError(f"Blockwise: sizes must be positive integers, got {sizes!r}.")
        if sum(sizes) > _MAX_LENGTH:
            raise ValueError(
                f"Blockwise: sizes add up to {sum(sizes)}; the limit is {_MAX_LENGTH}."
            )
        super()._validate()
        if len(sizes) != len(self.bijectors):
            raise ValueError(f"Blockwise: got {len(self.bijectors)} bijectors but sizes {sizes}.")
        for member in self.bijectors:
            if member.event_ndims_in != member.event_ndims_out:
                raise ValueError(
                    f"Blockwise: {type(member).__name__} does not map vectors to vectors, or "
                    "images to images. Put it in a Sequential with Reshape."
                )
        self._sizes(True)  # Raises if a member does not take its slice.

    def _map(self, x: Array, call: Call) -> Mapped:
        blocks = zip(self.bijectors, split_last(x, self._sizes(call.inverse)), strict=True)
        parts = [
            member._apply_within(self, block, call, self.event_ndims_in) for member, block in blocks
        ]
        value = jnp.concatenate([part.value for part in parts], axis=-1)
        return functools.reduce(Mapped.then, parts)._replace(value=value)

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        sizes, ndims = self._sizes(inverse), region.event_ndims
        if (
            self.event_ndims_in > 1
            and is_real(region)
            and all(is_real(m.domain) and is_real(m.codomain) for m in self.bijectors)
        ):
            return region
        if isinstance(region, Interval):
            sources: Sequence[Constraint] = split_interval(region, sizes)
        elif isinstance(region, Blocks) and region.sizes == sizes:
            sources = region.parts
        else:
            return Image(region, self, inverse=inverse)
        parts = [
            member._transport(source, inverse=inverse, check=check)
            for member, source in zip(self.bijectors, sources, strict=True)
        ]
        intervals = [part for part in parts if isinstance(part, Interval)]
        if len(intervals) == len(parts):
            return join_intervals(intervals, self._sizes(not inverse)).over_events(ndims)
        return Blocks(parts, self._sizes(not inverse)).over_events(ndims)
