"""What is remembered of each column, to take its values to the model's units and back."""

import datetime
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from distributions.data.cells import Cells, Name, read_column
from distributions.data.storage import Storage
from distributions.data.wording import listing, plural
from distributions.stats.grids import Grid, snapped
from distributions.stats.warps import Warp
from distributions.table import calendars, zones
from distributions.table.checks import MAX_CATEGORIES, require_holds

FEWEST_ROWS = 3
"""A label or a value with fewer rows than this gets nothing of its own in a model."""


@dataclass(frozen=True)
class Category:
    """A column of labels. The model knows each by its position in `labels`.

    The `rare` positions all have one share, and tell the model nothing of the other cells.
    """

    name: Name
    storage: Storage
    labels: tuple[str | bool | int | float, ...]
    shares: tuple[float, ...]
    rare: tuple[int, ...]
    rare_share: float  # The probability of one rare label, and so of an unseen one.

    center, scale, smooth, coarse = 0.0, 1.0, False, False

    def __post_init__(self) -> None:
        shares = (*self.shares, self.rare_share)
        if not (
            all(isinstance(label, str | int | float) for label in self.labels)
            and 0 < len(set(self.labels)) == len(self.labels) == len(self.shares) <= MAX_CATEGORIES
            and all(isinstance(share, float) and 0 < share <= 1 for share in shares)
            and all(type(i) is int and 0 <= i < len(self.labels) for i in self.rare)
        ):
            raise ValueError(f"Column {self.name!r} has inconsistent categories.")

    @cached_property
    def atoms(self) -> tuple[float, ...]:
        """The values that have a probability of their own: here, every position."""
        return tuple(map(float, range(len(self.labels))))

    @cached_property
    def common(self) -> list[int]:
        """The positions that are not rare."""
        return sorted(set(range(len(self.labels))) - set(self.rare))

    def read(self, cells: Cells, *, unseen: bool = False) -> np.ndarray:
        """The position of each label as a float, and NaN where it is missing or may be `unseen`."""
        lookup, labels = {label: code for code, label in enumerate(self.labels)}, cells.as_labels()
        codes = np.array([lookup.get(label, np.nan) for label in labels], float)
        codes[cells.missing] = np.nan
        if not unseen and (new := np.isnan(codes) & ~cells.missing).any():
            found = dict.fromkeys(labels[i] for i in np.flatnonzero(new))
            raise ValueError(
                f"Column {self.name!r} holds {listing(found)} ({cells.where(new)}), which the fit "
                f"never saw. Its categories are {listing(self.labels)}. To score or predict from "
                'such rows, pass unknown="rare".'
            )
        return codes

    def standardize(self, x: np.ndarray) -> np.ndarray:
        return x

    def atom_of(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), -1, x).astype(np.int32)

    def write(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `read`, as objects."""
        return np.array(self.labels, object)[x.astype(int)]

    def describe(self) -> str:
        if self.storage.dtype == "bool":
            return "boolean"
        rare = f" ({len(self.rare):,} rare)" if self.rare else ""
        return f"{plural(len(self.labels), 'label')}{rare}: {listing(self.labels, most=4)}"


@dataclass(frozen=True)
class Number:
    """A column of numbers, or of times in seconds. All lengths are in those units."""

    name: Name
    storage: Storage
    center: float
    scale: float
    warp: Warp
    grid: Grid = Grid()
    # The values that have a probability of their own, in order.
    atoms: tuple[float, ...] = ()
    # Whether values other than the atoms are drawn too.
    smooth: bool = True
    # The declared support, outside which the density is 0.
    low: float = -math.inf
    high: float = math.inf
    # Samples stay within these. Between them and the support, scores are small but finite.
    least: float = -math.inf
    most: float = math.inf
    # The range of the fitted values, without the two or three at each end.
    seen: tuple[float, ...] = (0.0, 0.0)
    # Whether dates count in seconds on their zone's clock, where local days are equally long.
    wall_clock: bool = False
    # The month in which the calendar's years start, or -1 without a calendar.
    first_month: int = -1
    never: tuple[int, ...] = ()  # The calendar's units that are never drawn.
    seasons: tuple[tuple[int, ...], ...] = ()  # Sets of its units in which other columns differ.

    rare = ()

    def __post_init__(self) -> None:
        numbers = [self.center, self.scale, *self.warp, *self.grid[:2], *self.atoms, *self.seen]
        units = [unit for some in (self.never, *self.seasons) for unit in some]
        if not (
            all(isinstance(x, float) and math.isfinite(x) for x in numbers)
            and min(self.scale, self.warp.width, self.warp.gain) > 0
            and self.warp.low <= self.warp.high
            and (self.warp.power == 0 or self.warp.power >= 1)
            and self.grid.step >= 0
            and self.grid.digits in range(-1, 23)
            and self.low < self.high
            and len(self.seen) == 2
            and self.limits[0] < self.limits[1]
            and (np.diff(self.atoms) > 0).all()
            and (self.smooth or self.atoms)
            and self.storage.kind in "iufmM"
            and self.first_month in range(-1, 12)
            and all(type(unit) is int and 0 <= unit < calendars.WEIGHTS for unit in units)
            and (self.first_month >= 0 or not self.seasons)
        ):
            raise ValueError(f"Column {self.name!r} has inconsistent units, levels or bounds.")

    @property
    def holds(self) -> str:
        return {"M": "dates", "m": "durations"}.get(self.storage.kind, "numbers")

    @property
    def precision(self) -> float:
        """The relative error of the type that it was fitted in."""
        return float(np.finfo(self.storage.dtype if self.storage.kind == "f" else float).eps)

    @property
    def coarse(self) -> bool:
        """Whether the grid's cells are so wide that its values are levels."""
        return self.grid.step > self.scale / 4

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the smooth part, in standard units, with the end cells whole."""
        half = self.grid.step / 2
        low, high = self.least - half - self.center, self.most + half - self.center
        return low / self.scale, high / self.scale

    @cached_property
    def _atoms(self) -> np.ndarray:
        return np.array(self.atoms, float)

    @cached_property
    def calendar(self) -> calendars.Calendar | None:
        if self.first_month < 0:
            return None
        knots = zones.knots("" if self.wall_clock else self.storage.zone)
        origin = float(self.grid.nearest(np.array(self.center)))
        units = self.center, self.scale, self.grid.step, origin
        return calendars.calendar_of(*units, knots, self.first_month)

    def read(self, cells: Cells, *, unseen: bool = False) -> np.ndarray:
        """The values as float64, and NaN where they are missing."""
        if cells.missing.all():
            return np.full(len(cells.missing), np.nan)
        if self.holds == "dates" and cells.holds == "text":
            cells = _iso_dates(self.name, cells)
        require_holds(self.name, cells, self.holds)
        x, zone = cells.values, self.storage.zone
        if zone and cells.local != self.wall_clock:
            return zones.from_wall(x, zone) if cells.local else zones.to_wall(x, zone)
        if cells.storage.dtype == "float32":  # The grid gives back the digits that it lost.
            nearest = self.grid.nearest(x)
            x = np.where(nearest.astype(np.float32) == x, nearest, x)
        return snapped(x, self.low, self.high)

    def avoids(self, x: np.ndarray) -> np.ndarray:
        """Which values fall in a unit of the calendar that is never drawn."""
        if not (self.calendar and self.never):
            return np.zeros(x.shape, bool)
        units = np.array(self.calendar.units(np.nan_to_num(self.standardize(x)), np))
        return np.isin(units + calendars.FIRST_WEIGHTS, self.never).any(0) & (self.atom_of(x) < 0)

    def in_seasons(self, standard: Any, xp: Any) -> Any:
        """1 where a standard value is in a season and 0 elsewhere, `(seasons, rows)`."""
        assert self.calendar is not None
        members = np.array([np.isin(np.arange(calendars.WEIGHTS), own) for own in self.seasons])
        units = xp.stack(self.calendar.units(standard, xp)) + calendars.FIRST_WEIGHTS
        return xp.asarray(members)[:, units].any(1).astype(standard.dtype)

    def standardize(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (x - self.center) / self.scale

    def atom_of(self, x: np.ndarray) -> np.ndarray:
        """The position of each value among the atoms, or -1."""
        if not self.atoms:
            return np.full(x.shape, -1, np.int32)
        atoms, x = self._atoms, self.grid.nearest(x)
        nearest = np.searchsorted((atoms[1:] + atoms[:-1]) / 2, x).astype(np.int32)
        # The slack is for a value that has been through float32.
        slack = np.minimum(1e-7 * np.abs(atoms[nearest]), 1e-5 * self.scale)
        return np.where(np.abs(x - atoms[nearest]) <= slack, nearest, -1)

    def rounded(self, standard: np.ndarray) -> np.ndarray:
        """Draws of the smooth part as values that the column could hold."""
        x = self.grid.nearest(self.center + self.scale * standard)
        # A draw lands on a bound only if it is an atom or a grid value.
        inward = np.float32 if self.storage.dtype == "float32" else np.float64
        low = float(np.nextafter(inward(self.low), inward(np.inf)))
        high = float(np.nextafter(inward(self.high), inward(-np.inf)))
        x = np.clip(x, self.least, self.most)
        return x if self.grid.step else np.clip(x, low, high)

    def write(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `read`."""
        return zones.from_wall(x, self.storage.zone) if self.wall_clock else x

    def show(self, x: float) -> str:
        """One value, as a user would write it."""
        if self.holds == "numbers":
            return f"{x:.10g}"
        return str(Storage(self.storage.dtype.replace("ns", "us")).array(np.array([x])).item())

    def describe(self) -> str:
        shown = [self.show(atom) for atom in self.atoms[:4]]
        atoms = ", ".join(shown) + (" and more" if len(self.atoms) > 4 else "")
        if not self.smooth:
            return f"{plural(len(self.atoms), 'level')}: {atoms}"
        step = self.grid.step
        if self.holds != "numbers":
            size = f"{step / 86_400:.10g} d" if step % 86_400 == 0 else f"{step:.10g} s"
            parts = [f"{self.holds} in steps of {size}" if step else self.holds]
        elif step == 1 and self.grid.origin == 0:
            parts = ["counts" if self.least >= 0 else "whole numbers"]
        else:
            parts = [f"steps of {step:.6g}" if step else "continuous"]
        for word, end in [("from", self.least), ("up to", self.most)]:
            parts += [f"{word} {self.show(end)}"] if math.isfinite(end) else []
        parts += calendars.describe(self.never)
        if self.atoms and not self.coarse:
            parts.append(f"{'point mass' if len(shown) == 1 else 'point masses'} at {atoms}")
        return ", ".join(parts)


Column = Category | Number


def _iso_dates(name: Name, cells: Cells) -> Cells:
    """Text such as "2024-05-31" as dates. Other text is left for the caller to refuse."""
    try:
        times = [x and datetime.datetime.fromisoformat(x) for x in cells.values]
    except (ValueError, TypeError):
        return cells
    dashed = all(x is None or x[4:5] == "-" for x in cells.values)
    return read_column(name, times) if dashed else cells
