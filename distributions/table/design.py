"""All that a table model is apart from its weights, and what it tells the networks of a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distributions.stats.warps import Warp
from distributions.table import calendars, network
from distributions.table.calendars import Calendar
from distributions.table.columns import Column, Number
from distributions.table.gaussians import UNSEEN, Conditionals
from distributions.table.mixtures import (
    WARPED,
    Cell,
    Logistics,
    Targets,
    both_spaces,
    make_targets,
    padded,
)
from distributions.table.network import LARGEST_INPUT, Context, Mixtures, Wiring
from distributions.table.rules import Rule, bound_of
from distributions.table.schema import BLOCK, FAR, Part, Schema, StandardRows, arranged, make_schema


class Room(NamedTuple):
    """What the rules and the columns' own ends leave for some cells, in standard units."""

    limits: Any  # (2, smooth, rows)
    pin: Any = None  # (smooth, rows): the one value that is left, or NaN.
    slack: Any = None
    closed: Any = None  # (smooth, rows): where no value is left, so that the row breaks a rule.
    atoms: Any = None  # (blocks, BLOCK, rows)


@dataclass(frozen=True, eq=False)
class Design:
    """The columns, the rules between them and the size of the networks.

    A network's inputs are the columns, followed by the units of each date's calendar.
    """

    modelled: tuple[Column, ...]
    given: tuple[Column, ...]
    rules: tuple[Rule, ...]
    rows: int  # How many it was fitted to.
    hidden: tuple[int, ...]
    reads: int  # How many inputs each column's network has.
    dtype: Any = np.float64

    @cached_property
    def columns(self) -> list[Column]:
        return arranged(self.modelled, self.given)

    @cached_property
    def schema(self) -> Schema:
        return make_schema(self.columns, len(self.modelled), self.rows).in_dtype(self.dtype)

    @cached_property
    def whole(self) -> Part:
        return self.schema.part(0, len(self.modelled))

    @cached_property
    def calendars(self) -> dict[int, Calendar]:
        """By position, for the given columns too."""
        numbers = {i: c for i, c in enumerate(self.columns) if isinstance(c, Number)}
        return {i: column.calendar for i, column in numbers.items() if column.calendar}

    @cached_property
    def dated(self) -> tuple[int, ...]:
        """The modelled columns whose densities follow a calendar."""
        return tuple(i for i in self.calendars if i < self.schema.smooth)

    @cached_property
    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The column that each input comes from, and how many atoms it has."""
        inputs = [(i, len(column.atoms)) for i, column in enumerate(self.columns)]
        for i, calendar in self.calendars.items():
            inputs += [(i, size) for size in calendars.SIZES[: calendar.depth + 1]]
        columns, atoms = np.array(inputs, np.int32).T
        return columns, atoms

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        atoms = int(np.sort(self.inputs[1])[::-1][: self.reads].sum())
        atoms = -(-atoms // 16) * 16  # So that similar tables share a compiled program.
        return network.weight_shapes(self.schema, self.reads, atoms, len(self.dated), self.hidden)

    @cached_property
    def feature_column(self) -> np.ndarray:
        """The column of each of the Gaussians' features: the schema's, then the dates' seasons."""
        seasons = [i for i, column in self._seasonal.items() for _ in column.seasons]
        return np.array([*self.schema.feature_column, *seasons], np.int32)

    @cached_property
    def counted(self) -> np.ndarray:
        """The features that can be far out: all but the indicators of labels and seasons."""
        is_value = (self.schema.feature_atom < 0).astype(self.dtype)
        return padded(is_value, len(self.feature_column), np)

    def features(self, rows: StandardRows, xp: Any) -> tuple[Any, ...]:
        """The Gaussians' features of the rows, as they are and warped."""
        spaces = self.schema.features(rows, xp)
        seasons = [column.in_seasons(rows.value[i], xp) for i, column in self._seasonal.items()]
        return tuple(xp.concatenate([own, *seasons]) for own in spaces) if seasons else spaces

    def ranks(self, orders: np.ndarray) -> np.ndarray:
        """Each column's place in each order, `(columns, orders)`. Given columns come before all."""
        return np.pad(orders.argsort(1).T, ((0, len(self.given)), (0, 0)), constant_values=-1)

    def wiring(self, inputs: Any, xp: Any) -> Wiring:
        """The wiring of networks that read these inputs."""
        atoms = xp.asarray(self.inputs[1])[inputs]
        return Wiring(inputs, (xp.cumsum(atoms, axis=1) - atoms).astype(np.int32))

    def read_inputs(self, rows: StandardRows, z: Any, xp: Any) -> tuple[Any, Any]:
        """The value and the atom of each input, for rows with the warped features `z`."""
        feature = self.schema.column_feature
        values, atoms = [xp.where(feature[:, None] >= 0, z[feature], 0)], [rows.atom]
        for i, calendar in self.calendars.items():
            units = xp.stack(calendar.units(rows.value[i], xp)[: calendar.depth + 1])
            sizes = np.array(calendars.SIZES[: len(units)], self.dtype)[:, None]
            values.append(5 * ((units.astype(self.dtype) + 0.5) / sizes - 0.5))
            atoms.append(units.astype(np.int32))
        return xp.clip(xp.concatenate(values), -LARGEST_INPUT, LARGEST_INPUT), xp.concatenate(atoms)

    def context(
        self,
        rows: StandardRows,
        ranks: Any,
        inputs: tuple[Any, Any],
        wiring: Wiring,
        beliefs: Conditionals,
        slots: tuple[Any, Any, Any],
        part: Part,
        xp: Any,
    ) -> tuple[Context, Room]:
        """What each column of `part` is told, given the shown cells of a lower rank.

        Args:
            rows: The rows.
            ranks: `(columns, rows)`, or one column for all rows.
            inputs: The result of `read_inputs`.
            wiring: Which of those each network reads.
            beliefs: What the Gaussians say of the part's features.
            slots: Each slot's Gaussian, each slot's weight, and each feature's spread.
            part: The columns.
            xp: NumPy or `jax.numpy`.
        """
        schema, (which, shares, spread) = self.schema, slots
        informs = xp.where(rows.shown, ranks, UNSEEN)[self.inputs[0]]
        sees = informs[wiring.inputs[part.columns]] < ranks[part.columns, None]
        count = part.smooth.stop - part.smooth.start
        log_scale = 0.5 * xp.log(beliefs.variance)
        feature = schema.column_feature[part.columns]
        hint = xp.stack([beliefs.mean[0], log_scale[0] / 2], axis=1)
        hint = hint[np.maximum(feature - part.features.start, 0)] * (feature >= 0)[:, None, None]
        followed, log_scale = np.r_[[0] * WARPED, which], log_scale[:, :count]
        joint = beliefs.evidence[which, :count] + xp.log(shares)[:, None, None]
        joint = xp.maximum(joint - joint.max(0), -25.0)
        # The Gaussians of either space take over where they are far sharper than the others.
        lead = log_scale[0] - log_scale[1:].max(0) + xp.log(spread[part.smooth, None])
        sharper = xp.clip(3 * (lead - xp.clip(lead, -0.5, 0.5)), -12.0, 12.0)
        room = self._room(rows, ranks, part, xp)
        bounded = self.rules or (np.abs(schema.limits[:, part.smooth]) < FAR).any()
        limits = both_spaces(Warp(*schema.warp[:, part.smooth]), room.limits, xp)
        context = Context(
            *inputs,
            sees,
            xp.clip(hint, -LARGEST_INPUT, LARGEST_INPUT),
            xp.clip(beliefs.mean[0], -1e3, 1e3),
            beliefs.variance[0],
            beliefs.mean[followed, :count],
            xp.sqrt(beliefs.variance[:, :count])[followed],
            xp.concatenate(
                [xp.zeros_like(joint), joint + (sharper - xp.log(xp.exp(joint).sum(0)))]
            ),
            limits if bounded else None,
            room.atoms,
        )
        return context, room

    def targets(
        self, rows: StandardRows, room: Room, widths: tuple[Any, Any], xp: Any, *, exclusive: Any
    ) -> Targets:
        """Every modelled cell. `widths` are those over which atoms and pinned values are spread."""
        schema, (atom_width, pin_width) = self.schema, widths
        value, atom = rows.value[: schema.modelled], rows.atom[: schema.modelled]
        smooth = self.whole.smooth
        dated = {i: self.calendars[i] for i in self.dated}
        constants = Warp(*schema.warp[:, smooth]), schema.step[smooth], schema.log_floor, dated
        if room.pin is None:
            return make_targets(
                value, atom, atom_width, constants, room.limits, xp, exclusive=exclusive
            )
        limits = room.limits + np.array([-1, 1], self.dtype)[:, None, None] * room.slack
        pinned = ~xp.isnan(room.pin)
        # A cell that breaks a rule is left to the floor, so that must be there for an atom too.
        settled = padded(pinned | room.closed, schema.modelled, xp)
        atom = xp.where(settled, -1, atom)
        targets = make_targets(value, atom, atom_width, constants, limits, xp, exclusive=exclusive)
        reach = room.slack if pin_width is None else xp.maximum(room.slack, pin_width / 2)
        hit = xp.abs(value[smooth] - xp.where(pinned, room.pin, FAR)) <= reach
        width = (
            xp.where(schema.step > 0, schema.step, 1)[smooth] if pin_width is None else pin_width
        )
        density = padded(xp.where(hit, 1 / width, 0), schema.modelled, xp)
        return targets._replace(settled=xp.where(settled, density, -1))

    def cell(self, mixtures: Mixtures, room: Room, i: int, part: Part, xp: Any) -> Cell:
        """Column `i` of the mixtures of `part`."""
        blocks, j = self.schema.part(i, i + 1).blocks, i - part.columns.start
        atoms = mixtures.atoms[blocks.start - part.blocks.start : blocks.stop - part.blocks.start]
        count = atoms.shape[-1]
        atoms = atoms.reshape(len(atoms) * BLOCK, count)[: len(self.columns[i].atoms)]
        zeros = xp.zeros((2, count), atoms.dtype)
        if i >= self.schema.smooth:
            none = xp.zeros((len(mixtures.smooth.loc), count), atoms.dtype)
            return Cell(
                atoms, Logistics(none, none, none + 1), zeros, zeros[0] + np.nan, zeros[0], None
            )
        earlier = [k for k in self.dated if part.columns.start <= k < i]
        return Cell(
            atoms,
            Logistics(*(array[:, j] for array in mixtures.smooth)),
            room.limits[:, j] + zeros,
            zeros[0] + (np.nan if room.pin is None else room.pin[j]),
            zeros[0] + (0 if room.pin is None else room.slack[j]),
            mixtures.logits[len(earlier)] if i in self.dated else None,
        )

    def _room(self, rows: StandardRows, ranks: Any, part: Part, xp: Any) -> Room:
        schema = self.schema
        ends = schema.limits[:, part.smooth]
        if not self.rules:
            return Room(ends)
        columns = range(part.columns.start, part.columns.stop)
        bounds = [bound_of(self.rules, self.columns, i, rows, ranks, xp) for i in columns]
        low, high, slack = (xp.stack([bound[k] for bound in bounds]) for k in range(3))
        owner, value = schema.block_column[part.blocks] - columns[0], schema.atom_value[part.blocks]
        atoms = (value >= (low - slack)[owner, None]) & (value <= (high + slack)[owner, None])
        if any(bound.atoms is not None for bound in bounds):
            sizes = BLOCK * np.bincount(owner, minlength=len(bounds))
            none = xp.zeros((0, atoms.shape[-1]), bool)
            barred = [none if bound.atoms is None else ~bound.atoms for bound in bounds]
            barred = [padded(own, size, xp) for own, size in zip(barred, sizes, strict=True)]
            atoms &= ~xp.concatenate(barred).reshape(atoms.shape)
        count, step = ends.shape[1], schema.step[part.smooth]
        low, high, slack = low[:count], high[:count], slack[:count]
        low, high = xp.maximum(low, ends[0] + step / 2), xp.minimum(high, ends[1] - step / 2)
        pin = xp.where(xp.abs(high - low) <= 2 * slack, (low + high) / 2, np.nan)
        origin, unit = self._origins[part.smooth], xp.where(step > 0, step, 1)
        first = origin + step * (xp.ceil((low - slack - origin) / unit - 1e-3) - 0.5)
        last = origin + step * (xp.floor((high + slack - origin) / unit + 1e-3) + 0.5)
        low, high = xp.where(step > 2 * slack, xp.stack([first, last]), xp.stack([low, high]))
        closed = high - low <= step / 2 * (step > 2 * slack)
        # Where nothing is left the cell is drawn as if there were no rules.
        limits = xp.where(closed | ~xp.isnan(pin), ends, xp.stack([low, high]))
        return Room(limits, pin, slack, closed, atoms)

    @cached_property
    def _seasonal(self) -> dict[int, Number]:
        return {i: c for i, c in enumerate(self.columns) if isinstance(c, Number) and c.seasons}

    @cached_property
    def _origins(self) -> np.ndarray:
        """A standard value on each smooth column's grid."""
        numbers = [c for c in self.columns[: self.schema.smooth] if isinstance(c, Number)]
        origins = [c.standardize(c.grid.nearest(np.array(c.center))) for c in numbers]
        return np.array(origins, self.dtype).reshape(-1, 1)
