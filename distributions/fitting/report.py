"""The table that `FitResult.summary` returns."""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from distributions.trainable import Estimate, named

_Z = 1.959963984540054
_HEADER = ("", "estimate", "std. error", "2.5%", "97.5%")


class Line(NamedTuple):
    """One number's estimate, its standard error, and the ends of its 95% interval."""

    name: str
    estimate: float
    error: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Summary:
    """A table that shows itself as text in a terminal and as HTML in a notebook.

    Attributes:
        title: What was fitted.
        lines: Named tuples, which `pandas.DataFrame` takes as they are.
        notes: The sentences under the table.
    """

    title: str
    lines: list[Line]
    notes: list[str]

    def __repr__(self) -> str:
        table = [_HEADER, *map(_cells, self.lines)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        head, *body = (
            "  ".join([name.ljust(first), *map(str.rjust, numbers, widths)])
            for name, *numbers in table
        )
        rule = "-" * len(head)
        return "\n".join([self.title, rule, head, *body, rule, *self.notes])

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            name, *numbers = map(html.escape, cells)
            rest = "".join(f'<{tag} style="text-align: right">{x}</{tag}>' for x in numbers)
            return f'<tr><th style="text-align: left">{name}</th>{rest}</tr>'

        body = "".join(row(_cells(line), "td") for line in self.lines)
        return (
            f"<p><b>{html.escape(self.title)}</b></p>"
            f"<table><thead>{row(_HEADER, 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, self.notes))}</p>"
        )


def lines_of(
    estimates: Mapping[str, Estimate],
    errors: Mapping[str, np.ndarray],
    features: Sequence[Any] | None,
) -> Iterator[Line]:
    """A line for each fitted number. `features` are the names of the condition's columns."""
    for name, error in errors.items():
        estimate = estimates[name]
        (low, high), rows = _interval(estimate, error), named(estimate.rows, features)
        for index in np.ndindex(error.shape):
            if error[index] == 0:  # Fixed by the constraint, as above a triangle's diagonal.
                continue
            place = list(index)
            if rows:
                place[0] = rows[index[0]]
            label = f"{name}[{', '.join(map(str, place))}]" if index else name
            yield Line(label, *(float(x[index]) for x in (estimate.value, error, low, high)))


def _interval(estimate: Estimate, error: np.ndarray) -> np.ndarray:
    """A normal interval for the value or, to stay inside its bounds, for its log or logit."""
    hull, value = estimate.constraint.hull(), estimate.value
    low, high = np.asarray(hull.low, float), np.asarray(hull.high, float)
    reach = np.multiply.outer([-_Z, _Z], error)
    with np.errstate(all="ignore"):
        above, below, width = value - low, high - value, high - low
        choices = [
            low + width * expit(logit(above / width) + reach * width / (above * below)),
            low + above * np.exp(reach / above),
            high - below * np.exp(-reach / below),
        ]
    bounded = np.isfinite(width), np.isfinite(low), np.isfinite(high)
    return np.select(bounded, choices, value + reach)


def _cells(line: Line) -> tuple[str, ...]:
    """The numbers, down to the error's third digit."""
    if not (0 < line.error < math.inf and math.isfinite(line.estimate)):
        return line.name, *(f"{x:.5g}" for x in line[1:])
    last = math.floor(math.log10(line.error)) - 2

    def show(x: float) -> str:
        if not math.isfinite(x) or (last >= -7 and abs(x) < 1e10):
            return f"{x:.{max(-last, 0)}f}"
        return f"{x:.{min(max(math.floor(math.log10(abs(x) or 1)) - last, 2), 9)}e}"

    return line.name, *map(show, line[1:])
