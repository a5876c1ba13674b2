"""Same-shaped layers under `lax.scan`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors.arrays import Shape, check_event_shape, last_axes
from bijectors.composite.sequential import Sequential
from bijectors.composite.stacking import stack
from bijectors.constraints.base import Constraint, is_real, real
from bijectors.core import Bijector, Call, Composite, Indices, Mapped, require, static
from bijectors.core.arguments import check_size
from bijectors.core.module import children_of, fields_of, members, replace_unchecked
from bijectors.kernels.platforms import quick_entry, short_scan
from bijectors.linear.rearrange import Permute

_MEMORY_MODES = ("auto", "store", "checkpoint", "reversible")
_DEEPEST_STORED = 16


class Scan(Composite):
    """`y = f_n(... f_2(f_1(x)))` for layers of one structure, compiled once whatever their number.

    On a GPU or a TPU, up to 8 layers are unrolled.

    Args:
        layers: A sequence of bijectors that keep the event shape and differ only in their arrays,
            or one bijector whose arrays have a leading axis over the layers, as `jax.vmap` builds
            it. Layers of the form `Sequential([..., Permute(p)])` may also differ in `p`.
        memory: What a gradient keeps from the forward pass. `"store"` keeps what each layer needs.
            `"checkpoint"` keeps each layer's input and runs the layer again. `"reversible"` keeps
            only the last output and rebuilds each input by inverting its layer (Gomez et al., "The
            Reversible Residual Network", 2017); it adds rounding error and has no forward mode.
            `"auto"` stores up to 16 layers and checkpoints more.

    Attributes:
        layers: The layers as one bijector, with a leading axis on every array.
        depth: The number of layers.

    Examples:
        >>> from bijectors import Affine
        >>> float(Scan([Affine(1.0, 2.0), Affine(0.0, 3.0)]).forward(1.0))
        9.0
    """

    layers: Bijector
    memory: str = static()
    depth: int = static()
    permutations: Indices | None = static()  # Applied after the layers, one row each, flattened.

    _passes_condition = True

    def __init__(self, layers: Iterable[Bijector] | Bijector, *, memory: str = "auto") -> None:
        if isinstance(layers, Bijector):
            lengths = [len(leaf) for leaf in jax.tree.leaves(layers) if jnp.ndim(leaf)]
            if not lengths:
                raise ValueError(
                    f"Scan: this {type(layers).__name__} has no leading axis over layers. "
                    "Pass a list of bijectors."
                )
            stacked, permutations, depth = layers, None, lengths[0]
        else:
            layers = list(layers)
            (stacked, permutations), depth = stack(layers), len(layers)
        self.layers = stacked
        self.memory = memory
        self.depth = depth
        self.permutations = permutations

    @property
    def event_ndims_in(self) -> int:
        return self._outline.event_ndims_in

    @property
    def batch_shape(self) -> Shape:
        return self._outline.batch_shape

    @property
    def condition_shape(self) -> Shape | None:
        return self._outline.condition_shape

    @property
    def domain(self) -> Constraint:
        return real.over_events(self.event_ndims_in) if _unbounded(self.layers) else super().domain

    @property
    def codomain(self) -> Constraint:
        return (
            real.over_events(self.event_ndims_in) if _unbounded(self.layers) else super().codomain
        )

    def forward_event_shape(self, shape: Sequence[int]) -> Shape:
        if self.permutations is not None:
            check_event_shape(self, shape, (len(self.permutations) // self.depth,))
        mapped = self._outline.forward_event_shape(shape)
        if mapped != tuple(shape):
            raise ValueError(f"Scan: layers must keep the shape, but map {shape} to {mapped}.")
        return mapped

    inverse_event_shape = forward_event_shape

    @property
    def _condition_ndims(self) -> int:
        return self._outline._condition_ndims

    @property
    def _outline(self) -> Bijector:
        """One layer with placeholder values, which answers questions about shapes at no cost."""
        return jax.tree.map(lambda a: np.broadcast_to(1.0, jnp.shape(a)[1:]), self.layers)

    @property
    def _orders(self) -> np.ndarray | None:
        """For each layer, the permutation after it."""
        table = self.permutations
        return None if table is None else table.array.reshape(self.depth, -1)

    def _orders_before(self, inverse: bool) -> np.ndarray | None:
        """For each layer, the permutation before it in this direction, and the inverse of that.

        XLA can fuse a transformer into a gather that follows it, and then uses no vectors.
        """
        if (after := self._orders) is None:
            return None
        before = np.argsort(after) if inverse else np.vstack([np.sort(after[0]), after[:-1]])
        return np.stack([before, np.argsort(before)], 1).astype(after.dtype)

    def _unstacked(self) -> list[Bijector]:
        with jax.ensure_compile_time_eval():
            return [jax.tree.map(lambda a, i=i: a[i], self.layers) for i in range(self.depth)]

    def _validate(self) -> None:
        require(self, "layers", self.layers, Bijector)
        check_size("Scan", "depth", self.depth)
        if self.memory not in _MEMORY_MODES:
            raise ValueError(f"Scan: memory must be one of {_MEMORY_MODES}, got {self.memory!r}.")
        shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(self.layers)]
        if any(shape[:1] != (self.depth,) for shape in shapes):
            raise ValueError(
                f"Scan: every array of stacked layers needs a leading axis of length {self.depth}, "
                f"got shapes {shapes}. Pass a list of bijectors to have them stacked."
            )
        ndims_in, ndims_out = self._outline._ranks(False)
        if ndims_in != ndims_out:
            raise ValueError("Scan: layers must keep the shape, but these change the event's rank.")
        if self.permutations is not None:
            require(self, "permutations", self.permutations, Indices)
            features = len(self.permutations) // self.depth
            rows = np.resize(self.permutations.array, (self.depth, features))
            if rows.size != len(self.permutations) or (np.sort(rows) != np.arange(features)).any():
                raise ValueError("Scan: permutations must hold one permutation for each layer.")
            self.forward_event_shape((features,))

    def _validate_tree(self) -> None:
        self._from_fields(fields_of(self))
        # Layers without arrays are all alike, however many a file claims.
        for layer in self._unstacked() if jax.tree.leaves(self.layers) else [self.layers]:
            layer._validate_tree()

    def _transport(self, region: Constraint, *, inverse: bool, check: bool = False) -> Constraint:
        if _unbounded(self.layers):
            return Bijector._transport(self, region, inverse=inverse, check=check)
        return self._sequential()._transport(region, inverse=inverse, check=check)

    def _increasing(self, condition: Array | None) -> Any:
        return self._sequential()._increasing(condition)

    def _sequential(self) -> Sequential:
        layers, orders = self._unstacked(), self._orders
        if orders is not None:
            pairs = zip(layers, orders, strict=True)
            layers = [member for layer, order in pairs for member in (layer, Permute(order))]
        return Sequential(layers)

    def _map(self, x: Array, call: Call) -> Mapped:
        # Neural layers work with features first, and XLA cancels their transposes against these.
        vectors = self.event_ndims_in == 1
        run = _run_reversibly if self.memory == "reversible" else _run
        x = jnp.moveaxis(x, -1, 0) if vectors else x
        result = run(self, x, call.condition, call.inverse, call.strict)
        if (orders := self._orders) is not None and not call.inverse:
            result = result._replace(value=_take_rows(result.value, orders[-1]))
        return result._replace(value=jnp.moveaxis(result.value, 0, -1)) if vectors else result


def _take_rows(x: Array, order: Array | np.ndarray) -> Array:
    return x.at[order].get(
        unique_indices=True, mode="promise_in_bounds", wrap_negative_indices=False
    )


def _unbounded(layer: Bijector) -> bool:
    """Whether every part of a layer maps the reals onto the reals, whatever its parameters are."""
    if isinstance(layer, Composite):
        parts = members(children_of(layer))
        return all(isinstance(part, Bijector) and _unbounded(part) for part in parts)
    return is_real(layer.domain) and is_real(layer.codomain)


def _step(layer: Bijector, orders: Array | None, x: Array, call: Call) -> Mapped:
    """A permutation and then one layer. The features of a vector are on the first axis."""
    if layer.event_ndims_in != 1:
        return layer._apply(x, call)
    x = x if orders is None else _take_rows(x, orders[0])
    result = layer._apply(jnp.moveaxis(x, 0, -1), call)
    return result._replace(value=jnp.moveaxis(result.value, -1, 0))


def _run(scan: Scan, x: Array, condition: Array | None, inverse: bool, strict: bool) -> Mapped:
    ndims = scan.event_ndims_in
    zero = jnp.zeros_like(x).sum(0 if ndims == 1 else last_axes(ndims))

    def body(result: Mapped, entry: Any) -> tuple[Mapped, None]:
        layer, orders, number = entry
        if zero.size == 1:
            layer = jax.tree.map(functools.partial(quick_entry, number), scan.layers, layer)
        call = Call(inverse, condition, strict)
        return result.then(_step(layer, orders, result.value, call)), None

    if scan.memory == "checkpoint" or (scan.memory == "auto" and scan.depth > _DEEPEST_STORED):
        body = jax.checkpoint(body, prevent_cse=False)
    start = Mapped(x, zero, None if _unbounded(scan.layers) else zero == 0)
    entries = scan.layers, scan._orders_before(inverse), np.arange(scan.depth)
    return short_scan(body, start, entries, length=scan.depth, reverse=inverse)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _run_reversibly(
    scan: Scan, x: Array, condition: Array | None, inverse: bool, strict: bool
) -> Mapped:
    return _run(scan, x, condition, inverse, strict)


def _keep_output(scan: Scan, x: Array, condition: Array | None, inverse: bool, strict: bool) -> Any:
    result = _run(scan, x, condition, inverse, strict)
    return result, (scan, result.value, condition)


def _rebuild_inputs(inverse: bool, strict: bool, kept: Any, d_result: Mapped) -> Any:
    scan, y, condition = kept

    def body(carry: Any, entry: Any) -> Any:
        (y, d_y, d_condition), (layer, orders) = carry, entry

        def again(layer: Bijector, x: Array, condition: Array | None) -> Any:
            return _step(layer, orders, x, Call(inverse, condition, strict))[:2]

        x = _step(layer, None, y, Call(not inverse, condition, True)).value
        x = x if orders is None else _take_rows(x, orders[1])
        d_layer, d_x, d_more = jax.vjp(again, layer, x, condition)[1]((d_y, d_result.log_det))
        return (x, d_x, jax.tree.map(jnp.add, d_condition, d_more)), d_layer

    start = y, d_result.value, jax.tree.map(jnp.zeros_like, condition)
    (_, d_x, d_condition), d_layers = short_scan(
        body,
        start,
        (scan.layers, scan._orders_before(inverse)),
        length=scan.depth,
        reverse=not inverse,
    )
    return replace_unchecked(scan, layers=d_layers), d_x, d_condition


_run_reversibly.defvjp(_keep_output, _rebuild_inputs)
