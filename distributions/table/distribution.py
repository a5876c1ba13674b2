"""A table model as a plain distribution, for `jit` and `grad`."""

import functools
import json
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import Shape
from bijectors.core import Indices, Param, param, static
from bijectors.core.module import unchecked
from distributions.distribution import Distribution
from distributions.stats.warps import Warp
from distributions.table import network, state
from distributions.table.design import Design, Room
from distributions.table.gaussians import SLOTS, Conditionals, deviations, ordered_factors, regress
from distributions.table.mixtures import draw
from distributions.table.model import TableModel
from distributions.table.network import Mixtures
from distributions.table.schema import StandardRows
from distributions.table.spreading import POINT_WIDTH, Spreading, locate, measure_spreading


class TableDistribution(Distribution):
    """`p(x) = mean over chains of prod_i p(x[o_i] | x[o_1], ..., x[o_i-1], condition)`.

    A chain is one member with one order `o`. This is what `TableDensity.distribution` returns.
    """

    weights: Param = param()  # (members, weights)
    gaussians: Param = param(trainable=False)  # (chains, the arrays of `_gaussian_shapes`)
    design: str = static()  # As JSON.
    inputs: Indices = static()  # (members, modelled, reads)
    orders: Indices = static()  # (chains, modelled)

    @property
    def batch_shape(self) -> Shape:
        return ()

    @property
    def event_shape(self) -> Shape:
        return self.orders.array.shape[1:]

    @property
    def condition_shape(self) -> Shape | None:
        given = self._read()[0].given
        return (len(given),) if given else None

    @property
    def support(self) -> constraints.Constraint:
        if np.isinf(bounds := self._ends).all():
            return super().support
        return constraints.interval(*bounds, closed=True).over_events(1)

    @property
    def _ends(self) -> np.ndarray:
        _, cells, positions = self._read()
        return np.array([cells[i].support for i in np.argsort(positions)]).T

    def _read(self, dtype: Any = np.float64) -> tuple[Design, list[Spreading], np.ndarray]:
        return _read_design(self.design, np.dtype(dtype))

    def _validate(self) -> None:
        try:
            design, members = self._read()[0], len(self.weights)
            orders = self.orders.array.reshape(members, -1, len(design.modelled))
            size = sum(map(math.prod, _gaussian_shapes(design).values()))
            if self.gaussians.shape != (len(self.orders), size) or self.orders.array.ndim != 2:
                raise ValueError("the sizes differ")
            for inputs, own in zip(self.inputs.array, orders, strict=True):
                state.require_inputs(design, inputs)
                state.require_member(
                    np.zeros(self.weights.shape[1:]), design.shapes, own, len(inputs)
                )
        except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"TableDistribution: the fields do not fit together: {error}"
            ) from None

    def _log_prob(self, value: Array, condition: Any) -> Array:
        shape, (design, cells, positions) = value.shape[:-1], self._read(value.dtype)
        value = value.reshape(-1, len(positions)).T[positions]
        table = jnp.concatenate([value, self._given(condition, shape).astype(value.dtype)])
        rows, widths = locate(cells, table)
        schema = design.schema
        widths = widths[: schema.modelled], np.maximum(schema.step[: schema.smooth], POINT_WIDTH)

        def score(chain: dict[str, Array]) -> Array:
            mixtures, room = self._predict(design, chain, rows)
            targets = design.targets(rows, room, widths, jnp, exclusive=False)
            return network.score(schema, mixtures, targets, jnp).sum(0)

        with jax.default_matmul_precision("highest"):
            scores = jax.lax.map(score, self._chains(design))
        return (jax.nn.logsumexp(scores, 0) - math.log(len(scores))).reshape(shape)

    def _sample(self, key: Array, shape: Shape, dtype: Any, condition: Any) -> Array:
        design, cells, positions = self._read(dtype)
        count, modelled, total = len(self.orders), len(positions), math.prod(shape)
        share = max(-(-total // count), 1)
        # Every chain draws equally many rows, and the rows are dealt to them at random.
        deal_key, noise_key = jax.random.split(key)
        places = jax.random.permutation(deal_key, count * share)[:total]
        given = self._given(condition, shape).astype(dtype)
        table = jnp.zeros((modelled + len(given), count * share), dtype)
        table = table.at[modelled:, places].set(given).reshape(-1, count, share).swapaxes(0, 1)
        noise = jax.random.uniform(noise_key, (count, modelled, 6, share), dtype)

        def column(i: int, mixtures: Mixtures, room: Room, uniform: Array) -> Array:
            cell = design.cell(mixtures, room, i, design.whole, jnp)
            warp = Warp(*design.schema.warp[:, i, 0]) if i < design.schema.smooth else Warp()
            calendar = design.calendars[i] if i in design.dated else None
            atom, smooth = draw(cell, warp, calendar, uniform, jnp)
            return cells[i].spread(atom, smooth, ~jnp.isnan(cell.pin), uniform[5]).astype(dtype)

        def run(arguments: Any) -> Array:
            chain, table, noise = arguments

            def step(k: Array, table: Array) -> Array:
                predicted, i = (
                    self._predict(design, chain, locate(cells, table)[0]),
                    chain["order"][k],
                )
                branches = [functools.partial(column, j) for j in range(modelled)]
                return table.at[i].set(jax.lax.switch(i, branches, *predicted, noise[k]))

            return jax.lax.fori_loop(0, modelled, step, table)[:modelled]

        with jax.default_matmul_precision("highest"):
            draws = jax.lax.map(run, (self._chains(design), table, noise))
        draws = draws.swapaxes(0, 1).reshape(modelled, -1)[np.argsort(positions)]
        draws = jnp.clip(draws[:, places].T, *self._ends.astype(dtype)[:, None])
        return draws.reshape(*shape, modelled)

    def _chains(self, design: Design) -> dict[str, Any]:
        orders = self.orders.array
        member = np.arange(len(orders), dtype=np.int32) // (len(orders) // len(self.weights))
        return {
            "gaussians": jax.lax.stop_gradient(self.gaussians),
            "member": member,
            "inputs": self.inputs.array[member].astype(np.int32),
            "order": orders.astype(np.int32),
            "ranks": design.ranks(orders).T.astype(np.int32),
        }

    def _given(self, condition: Array | None, shape: Shape) -> Array:
        if condition is None:
            return jnp.zeros((0, math.prod(shape)), self.weights.dtype)
        width = condition.shape[-1]
        return jnp.broadcast_to(condition, (*shape, width)).reshape(-1, width).T

    def _predict(self, design: Design, chain: Any, rows: StandardRows) -> tuple[Mixtures, Room]:
        """Every column's distribution, given those before it in the chain's order."""
        schema, part, dtype = design.schema, design.whole, rows.value.dtype
        own = network.unflatten(chain["gaussians"].astype(dtype), _gaussian_shapes(design), jnp)
        (x, z), ranks = design.features(rows, jnp), chain["ranks"][design.feature_column]
        # The factors are for rows that show every cell, so a rare label counts as the mean.
        offsets = deviations(own["mean"], x, z, jnp) * rows.shown[design.feature_column]
        sees = (ranks[None, None] < ranks[None, part.features, None]).astype(dtype)
        innovations, factor = (own["whiten"] @ offsets)[:, None], own["factor"][:, None]
        found = regress(factor, innovations, sees, part.features, design.counted, own["rows"], jnp)
        shift, variance, evidence = (array[:, 0] for array in found)
        beliefs = Conditionals(shift + own["mean"][:, part.features, None], variance, evidence)
        wiring, inputs = design.wiring(chain["inputs"], jnp), design.read_inputs(rows, z, jnp)
        slots = 1 + np.arange(SLOTS), own["shares"], own["spread"]
        context, room = design.context(
            rows, chain["ranks"][:, None], inputs, wiring, beliefs, slots, part, jnp
        )
        weights = network.unflatten(self.weights[chain["member"]], design.shapes, jnp)
        return network.predict(weights, schema, wiring, context, part, design.dated, jnp), room


@functools.lru_cache(maxsize=16)
def _read_design(text: str, dtype: np.dtype) -> tuple[Design, list[Spreading], np.ndarray]:
    """The design, its cells, and where each of its modelled columns is in an event."""

    def frozen(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: frozen(value) for name, value in node.items()}
        return tuple(map(frozen, node)) if isinstance(node, list) else node

    design = state.read_design(frozen(json.loads(text)), dtype)
    names = [column.name for column in design.modelled]
    positions = np.array([names.index(column.name) for column in design.columns[: len(names)]])
    return design, measure_spreading(design), positions


def _gaussian_shapes(design: Design) -> dict[str, tuple[int, ...]]:
    count, features = 1 + SLOTS, len(design.feature_column)
    return {
        "mean": (count, features),
        "factor": (count, features, features),
        "whiten": (count, features, features),
        "rows": (count,),
        "shares": (SLOTS,),
        "spread": (features,),
    }


def as_distribution(model: TableModel) -> TableDistribution:
    """The model in JAX's default float, with its Gaussians factorised in float64 beforehand."""
    design, chains = model.design, []
    for _, gaussians, _, orders in model.members:
        which, shares, spread = gaussians.slots
        which = np.r_[0, which]
        ranks = design.ranks(orders)[design.feature_column].T
        for factor in ordered_factors(gaussians.covariance, ranks).swapaxes(0, 1):
            arrays = gaussians.mean, factor, np.linalg.inv(factor), gaussians.rows
            chains.append(np.concatenate([*(x[which].ravel() for x in arrays), shares, spread]))
    dtype = jax.dtypes.canonicalize_dtype(float)
    fields = {
        "weights": jax.device_put(np.stack([m.weights for m in model.members]).astype(dtype)),
        "gaussians": jax.device_put(np.clip(chains, -1e30, 1e30).astype(dtype)),
        "design": json.dumps(state.write_design(design), separators=(",", ":")),
        "inputs": Indices(np.stack([member.inputs for member in model.members])),
        "orders": Indices(np.concatenate([member.orders for member in model.members])),
    }
    return unchecked(TableDistribution, fields)
