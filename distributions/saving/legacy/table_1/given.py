"""The columns that a density is conditioned on, and how a network sees them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distributions.data.cells import Cells, Name, as_label
from distributions.data.wording import listing
from distributions.table.checks import MAX_CATEGORIES, MAX_OUTLIER, require_numbers


@dataclass(frozen=True)
class GivenNumber:
    """A numeric column to condition on."""

    name: Name
    center: float
    scale: float
    # A heavy-tailed column goes through asinh, or a network could not tell its large values apart.
    squash: bool
    whole: bool

    def __post_init__(self) -> None:
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf):
            raise ValueError(f"Column {self.name!r} has inconsistent units: {self}.")

    @property
    def width(self) -> int:
        return 1

    def encode(self, cells: Cells) -> np.ndarray:
        require_numbers({self.name: cells}, "It held numbers when the density was fitted.")
        z = (cells.values[:, None] - self.center) / self.scale
        return np.arcsinh(z) if self.squash else np.clip(z, -MAX_OUTLIER, MAX_OUTLIER)

    def echo(self, cells: Cells) -> np.ndarray:
        """The column as it appears in a sample."""
        x = cells.values
        whole = self.whole and (np.abs(x) < 2**53).all() and (x == np.rint(x)).all()
        return x.astype(np.int64) if whole else x


@dataclass(frozen=True)
class GivenCategory:
    """A column of labels to condition on, one-hot encoded."""

    name: Name
    categories: tuple[str | bool | int | float, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(label, str | int | float) for label in self.categories):
            raise ValueError(f"The categories of column {self.name!r} must be text or numbers.")
        if not 0 < len(set(self.categories)) == self.width <= MAX_CATEGORIES:
            raise ValueError(
                f"Column {self.name!r} has {self.width:,} categories, but there must be 1 to "
                f"{MAX_CATEGORIES:,} distinct ones. Merge the rare ones or leave it out."
            )

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, cells: Cells) -> np.ndarray:
        return self._codes(cells)[:, None] == np.arange(self.width)

    def echo(self, cells: Cells) -> np.ndarray:
        """The column as it appears in a sample."""
        mixed = len(set(map(type, self.categories))) > 1
        return np.array(self.categories, object if mixed else None)[self._codes(cells)]

    def _codes(self, cells: Cells) -> np.ndarray:
        lookup = {label: code for code, label in enumerate(self.categories)}
        codes = np.array([lookup.get(as_label(label), -1) for label in cells.values.tolist()], int)
        codes[cells.missing] = -1
        if (unseen := (codes < 0) & ~cells.missing).any():
            labels = dict.fromkeys(map(as_label, cells.values[unseen].tolist()))
            raise ValueError(
                f"Column {self.name!r} holds {listing(labels)} ({cells.where(unseen)}), which the "
                f"fit never saw. Its categories are {listing(self.categories)}."
            )
        return codes


Given = GivenNumber | GivenCategory


def encode_given(given: Sequence[Given], cells: dict[Name, Cells]) -> np.ndarray | None:
    """The condition of each row; `None` if nothing is given."""
    parts = [column.encode(cells[column.name]) for column in given]
    return np.concatenate(parts, axis=1, dtype=np.float32) if parts else None
