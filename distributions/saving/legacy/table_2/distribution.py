"""An old table model as a plain distribution. A file can hold one without its table."""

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
from distributions.saving.legacy.table_2 import network
from distributions.saving.legacy.table_2.layout import Encoded, Layout
from distributions.saving.legacy.table_2.model import TableModel2
from distributions.saving.legacy.table_2.spreading import Spreading, measure_spreading
from distributions.stats.warps import Warp
from distributions.table.gaussians import SLOTS, deviations, ordered_factors
from distributions.table.mixtures import Cell, Logistics, draw, log_probs, make_targets
from distributions.table.network import unflatten

_INDEXES = ("feature_column", "feature_atom", "atom_column", "atom_feature")


class TableDistribution2(Distribution):
    """An equal mixture of chains, each of which is one network with one order."""

    weights: Param = param()  # (members, weights)
    constants: Param = param(trainable=False)  # The arrays that `shapes` names, end to end.
    shapes: tuple = static()
    indexes: tuple = static()  # The layout's integer arrays.
    hidden: tuple = static()
    bounds: tuple = static()  # The lower and the upper ends of the support.
    positions: Indices = static()  # Where each of the layout's modelled columns is in an event.
    orders: Indices = static()  # (chains, modelled)

    @property
    def batch_shape(self) -> Shape:
        return ()

    @property
    def event_shape(self) -> Shape:
        return (len(self.positions),)

    @property
    def condition_shape(self) -> Shape | None:
        given = dict(self.shapes)["grid"][1] - len(self.positions)
        return (given,) if given else None

    @property
    def support(self) -> constraints.Constraint:
        if np.isinf(self.bounds).all():
            return super().support
        return constraints.interval(*np.array(self.bounds), closed=True).over_events(1)

    def _validate(self) -> None:
        modelled = np.arange(len(self.positions))
        try:
            if not (
                all(isinstance(x, Indices) for x in (*self.indexes, self.positions, self.orders))
                and (np.sort(self.positions.array) == modelled).all()
                and (np.sort(self.orders.array) == modelled).all()
                and self.constants.shape == (sum(math.prod(shape) for _, shape in self.shapes),)
                and np.shape(self.bounds) == (2, len(modelled))
                and np.less(*self.bounds).all()
                and len(self.orders) % len(self.weights) == 0
            ):
                raise ValueError("the sizes differ")
            sizes = (self.event_shape, self.condition_shape)
            arguments = [size and jax.ShapeDtypeStruct(size, self.weights.dtype) for size in sizes]
            jax.eval_shape(TableDistribution2._log_prob, self, *arguments)
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            raise ValueError(
                f"TableDistribution: the fields do not fit together: {error}"
            ) from None

    def _log_prob(self, value: Array, condition: Any) -> Array:
        shape, modelled = value.shape[:-1], len(self.positions)
        value = value.reshape(-1, modelled).T[self.positions.array]
        layout, cells, chains = self._pieces()
        rows, width = cells.locate(layout, jnp.concatenate([value, self._given(condition, shape)]))
        step, atom = layout.step[: layout.smooth], rows.atom[:modelled]
        constants: Any = Warp(*layout.warp[:, : layout.smooth]), step, layout.log_floor, {}
        targets = make_targets(
            rows.value[:modelled], atom, width, constants, layout.limits, jnp, exclusive=False
        )
        outputs = jnp.arange(len(layout.atom_feature))
        hit = atom[jnp.minimum(layout.atom_column[outputs], modelled - 1)] == outputs[:, None]

        def score(chain: dict[str, Array]) -> Array:
            @jax.checkpoint
            def cell(k: Array) -> Array:
                atoms, smooth = self._predict(layout, chain, rows, k)
                mass = layout.membership @ jnp.where(hit, atoms, 0.0)
                return log_probs(mass, smooth, [], targets, step, jnp)[chain["order"][k]]

            return jax.lax.map(cell, jnp.arange(modelled)).sum(0)

        with jax.default_matmul_precision("highest"):
            scores = jax.lax.map(score, chains)
        return (jax.nn.logsumexp(scores, 0) - math.log(len(scores))).reshape(shape)

    def _sample(self, key: Array, shape: Shape, dtype: Any, condition: Any) -> Array:
        layout, cells, chains = self._pieces()
        count, modelled, total = len(self.orders), len(self.positions), math.prod(shape)
        share = max(-(-total // count), 1)
        # Every chain draws equally many rows, and the rows are dealt to them at random.
        deal_key, noise_key = jax.random.split(key)
        places = jax.random.permutation(deal_key, count * share)[:total]
        given = self._given(condition, shape).astype(dtype)
        table = jnp.zeros((modelled + len(given), count * share), dtype)
        table = table.at[modelled:, places].set(given).reshape(-1, count, share).swapaxes(0, 1)
        noise = jax.random.uniform(noise_key, (count, modelled, 3, share), dtype)

        def run(arguments: Any) -> Array:
            chain, table, noise = arguments

            def cell(step: Array, table: Array) -> Array:
                atoms, parts = self._predict(layout, chain, cells.locate(layout, table)[0], step)
                i = chain["order"][step]
                atom, smooth = _draw_column(layout, atoms, parts, i, noise[step])
                return table.at[i].set(cells.spread(i, atom, smooth, noise[step, 2]))

            return jax.lax.fori_loop(0, modelled, cell, table)[:modelled]

        with jax.default_matmul_precision("highest"):
            draws = jax.lax.map(run, (chains, table, noise))
        draws = draws.swapaxes(0, 1).reshape(modelled, -1)[np.argsort(self.positions.array)]
        draws = jnp.clip(draws[:, places].T, *np.array(self.bounds, dtype)[:, None])
        return draws.reshape(*shape, modelled)

    def _pieces(self) -> tuple[Layout, Spreading, dict[str, Array]]:
        arrays = unflatten(jax.lax.stop_gradient(self.constants), dict(self.shapes), jnp)
        arrays |= {
            name: jnp.asarray(x.array) for name, x in zip(_INDEXES, self.indexes, strict=True)
        }
        chains = {k.removeprefix("chain_"): x for k, x in arrays.items() if k.startswith("chain_")}
        chains["order"] = jnp.asarray(self.orders.array)
        chains["member"] = jnp.arange(len(self.orders)) // (len(self.orders) // len(self.weights))
        layout = Layout(*(arrays[name] for name in Layout._fields))
        return layout, Spreading(*(arrays[name] for name in Spreading._fields)), chains

    def _given(self, condition: Array | None, shape: Shape) -> Array:
        if condition is None:
            return jnp.zeros((0, math.prod(shape)), self.weights.dtype)
        width = condition.shape[-1]
        return jnp.broadcast_to(condition, (*shape, width)).reshape(-1, width).T

    def _predict(self, layout: Layout, chain: Any, rows: Encoded, step: Array) -> Any:
        """Every column's distribution, given those before `step` in the chain's order."""
        rows = rows._replace(known=chain["ranks"][:, None] < step)
        known = rows.known[layout.feature_column].astype(rows.value.dtype)
        x, z = layout.features(rows, jnp)
        offsets = deviations(chain["mean"], x, z, jnp) * known
        found = network.conditionals(chain["factor"], chain["whiten"] @ offsets, known, jnp)
        beliefs = network.inflated(found, chain["mean"], chain["rows"], known, jnp)
        slots = 1 + np.arange(SLOTS), chain["shares"], chain["spread"]
        context = network.make_context(layout, rows, z, beliefs, slots, jnp)
        shapes = network.weight_shapes(layout, len(rows.value), self.hidden)
        weights = unflatten(self.weights[chain["member"]], shapes, jnp)
        return network.predict(weights, layout, context, jnp, bounded=True)


def _draw_column(layout: Layout, atoms: Array, smooth: Logistics, i: Array, noise: Array) -> Any:
    atoms = atoms * layout.membership[i][:, None]
    if not layout.smooth:
        cumulative = atoms.cumsum(0)
        return (cumulative < (1 - noise[0]) * cumulative[-1]).sum(0), jnp.zeros_like(noise[0])
    j = jnp.minimum(i, layout.smooth - 1)
    own = Logistics(smooth.weight[:, j] * (i == j), smooth.loc[:, j], smooth.scale[:, j])
    cell = Cell(atoms, own, layout.limits[:, j], np.nan, 0.0, None)
    return draw(cell, Warp(*layout.warp[:, j]), None, noise, jnp)


def as_distribution(model: TableModel2) -> TableDistribution2:
    """The model with its constants in JAX's default float, and its Gaussians factorised."""
    layout, modelled = model.layout, len(model.modelled)
    positions = np.array([model.modelled.index(column) for column in model.columns[:modelled]])
    chains = []
    for _, gaussians, orders in model.members:
        which, shares, spread = gaussians.slots
        which = np.r_[0, which]
        ranks = np.pad(orders.argsort(1), ((0, 0), (0, len(model.given))), constant_values=-1)
        factors = ordered_factors(gaussians.covariance, ranks[:, layout.feature_column])
        shared = {"mean": gaussians.mean[which], "rows": gaussians.rows[which]}
        chains += [
            {"ranks": rank, "factor": factor[which], "whiten": np.linalg.inv(factor)[which]}
            | shared
            | {"shares": shares, "spread": spread}
            for rank, factor in zip(ranks, factors.swapaxes(0, 1), strict=True)
        ]
    cells, support = measure_spreading(model)
    arrays = {name: x for name, x in layout._asdict().items() if name not in _INDEXES}
    arrays |= cells._asdict()
    arrays |= {f"chain_{name}": np.stack([c[name] for c in chains]) for name in chains[0]}
    constants = np.concatenate([array.ravel() for array in arrays.values()]).clip(-1e30, 1e30)
    dtype = jax.dtypes.canonicalize_dtype(float)
    fields = {
        "weights": jax.device_put(np.stack([m.weights for m in model.members]).astype(dtype)),
        "constants": jax.device_put(constants.astype(dtype)),
        "shapes": tuple((name, array.shape) for name, array in arrays.items()),
        "indexes": tuple(Indices(getattr(layout, name)) for name in _INDEXES),
        "hidden": model.hidden,
        "bounds": tuple(map(tuple, support[:, np.argsort(positions)].tolist())),
        "positions": Indices(positions),
        "orders": Indices(np.concatenate([member.orders for member in model.members])),
    }
    # Checking would trace the density, which a caller who only asks the table would wait for.
    return unchecked(TableDistribution2, fields)
