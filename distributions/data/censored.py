"""Observations of which only a bound, or two, is known."""

from typing import Any

import numpy as np

from bijectors.constraints.base import Interval
from distributions.columns import require_pairing
from distributions.data.arrays import read_array


class Censored:
    """Data for `fit` in which each value is only known to lie between `low` and `high`.

    A row counts by the probability of its interval or, where the bounds are equal, by its density.
    The model needs a `cdf`.

    Args:
        low: One bound for each row, which is `-inf` where there is none.
        high: The same, with `inf`.
        entry: Each row's delayed entry: it would never have been seen with a value below this. Its
            probability is then divided by that of a value above. `-inf` stands for none.

    Examples:
        >>> import jax
        >>> from distributions import Exponential, fit
        >>> lives = Censored.right([1.0, 2.0, 5.0], censored=[False, False, True])
        >>> float(fit(jax.random.key(0), Exponential(), lives).model.rate)
        0.250
    """

    def __init__(self, low: Any, high: Any, *, entry: Any = None) -> None:
        self.low, self.high, *entries = map(np.array, _paired(low=low, high=high, entry=entry))
        self.entry = entries[0] if entries else None
        self._indexed = low  # For the check of pandas indexes.
        _refuse(
            np.isnan(self.low) | np.isnan(self.high),
            "a bound is missing. For an open end, use -inf or inf",
        )
        _refuse(self.low > self.high, "low is greater than high")
        _refuse((self.low == self.high) & np.isinf(self.low), "both bounds are the same infinity")
        if self.entry is not None:
            _refuse(np.isnan(self.entry), "entry is missing. For a row without one, use -inf")
            last = np.where(self.high == np.inf, self.low, self.high)
            early = (last < self.entry) | ((self.high == self.entry) & (self.low < self.high))
            _refuse(early & (last > -np.inf), "the value is below its entry, so it cannot be seen")
            self.low = np.maximum(self.low, self.entry)

    @classmethod
    def right(cls, values: Any, censored: Any, *, entry: Any = None) -> "Censored":
        """Values that are exact, but where `censored` is true the real one is greater.

        For survival times, `censored` marks those whose event was *not* seen.
        """
        return cls._one_sided(values, censored, np.inf, entry)

    @classmethod
    def left(cls, values: Any, censored: Any, *, entry: Any = None) -> "Censored":
        """Values that are exact, but where `censored` is true the real one is less."""
        return cls._one_sided(values, censored, -np.inf, entry)

    @classmethod
    def _one_sided(cls, values: Any, censored: Any, end: float, entry: Any) -> "Censored":
        known, flags, *_ = _paired(values=values, censored=censored, entry=entry)
        _refuse(~np.isin(flags, (0, 1)), "censored is neither true nor false")
        _refuse(~np.isfinite(known), "the value is missing or infinite")
        far = np.where(flags, end, known)
        data = cls(known, far, entry=entry) if end > 0 else cls(far, known, entry=entry)
        data._indexed = values
        return data

    def __len__(self) -> int:
        return len(self.low)

    def __repr__(self) -> str:
        exact, below, above = self.low == self.high, np.isinf(self.low), np.isinf(self.high)
        counts = exact, below & ~above, above, ~(exact | below | above)
        named = zip(("exact", "left", "right", "interval"), map(np.sum, counts), strict=True)
        text = ", ".join(f"{count:,} {name}" for name, count in named if count)
        return f"Censored({text}{'' if self.entry is None else ', with delayed entry'})"

    @property
    def _bounds(self) -> np.ndarray:
        """`low`, `high` and, if there is one, `entry`, along a last axis."""
        return np.stack([x for x in (self.low, self.high, self.entry) if x is not None], -1)


def indexed(data: Any) -> Any:
    """The object that has the data's pandas index, if it has one."""
    return data._indexed if isinstance(data, Censored) else data


def stand_ins(low: np.ndarray, high: np.ndarray, support: Interval) -> np.ndarray:
    """A finite value for each interval, inside the support if it can be, to start a fit from."""
    below, above = low <= support.low, high >= support.high
    # An interval that holds the whole support says nothing, so it takes another's value.
    if (whole := below & above).all():
        return np.zeros(low.shape)
    with np.errstate(invalid="ignore"):
        values = np.where(below, high, np.where(above, low, low / 2 + high / 2))
    values = np.where(whole, np.median(values[~whole]), values)
    # A far end, such as 1e9 for "or more", must not draw the middle away from all the other rows.
    ends = np.stack([np.where(below, -np.inf, low), np.where(above, np.inf, high)])
    pivot = np.quantile(ends, 0.5, (0, 1), method="lower")
    nearest = np.clip(np.where(np.isfinite(pivot), pivot, np.median(values, 0)), low, high)
    gaps = np.abs(nearest - np.median(nearest, 0))
    reach = 3 * np.quantile(gaps[gaps > 0], 0.75) if gaps.any() else np.inf
    return np.clip(values, nearest - reach, nearest + reach)


def _paired(**named: Any) -> list[np.ndarray]:
    named = {name: x for name, x in named.items() if x is not None or name != "entry"}
    require_pairing(named)
    arrays = [read_array(value, name) for name, value in named.items()]
    shapes = {array.shape for array in arrays} - {()}
    if len(shapes) != 1:
        raise ValueError(
            f"Censored: {' and '.join(named)} need one value for each row, "
            f"got the shapes {' and '.join(str(array.shape) for array in arrays)}."
        )
    shape = shapes.pop()
    return [np.broadcast_to(x if x.dtype.kind == "f" else x.astype(float), shape) for x in arrays]


def _refuse(bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise ValueError(f"Censored: at row {np.argwhere(bad)[0, 0]}, {problem}.")
