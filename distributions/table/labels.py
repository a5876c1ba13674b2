"""Tell a column of labels from numbers, dates and identifiers that arrived as text."""

import re
from collections import Counter

import numpy as np

from distributions.data.cells import Cells, Name
from distributions.data.wording import listing, warn
from distributions.table.checks import MAX_CATEGORIES, parses

# Digits with any separators, and the signs, currencies, brackets and quotes that files add.
_AROUND = r"[\s$€£¥₹%‰()'\"=<>~*+\-−–\u200b\u200e\ufeff]*"
_DIGITS = r"[.,]?\d[\d.,'’_\s]*([eE][+\-−]?\d+)?"
_NUMBER = re.compile(f"{_AROUND}{_DIGITS}{_AROUND}")
_WITH_UNIT = re.compile(rf"([A-Z]{{3}}\s)?{_AROUND}{_DIGITS}{_AROUND}[^\d\s]{{0,5}}\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = re.compile(
    rf"\s*(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[-\s]{_MONTH}[-\s,]+\d\d|{_MONTH}\s\d\d?,?\s\d{{4}}"
    r"|(\d+ days? )?\d\d?:\d\d).*",
    re.IGNORECASE,
)
# So few distinct values are labels even if they read as "4 doors" or "10th".
_FEW = 20
_LONGEST = 64


def require_labels(name: Name, cells: Cells, *, declared: bool, given: bool) -> None:
    """Raise unless the column can be taken as labels. `declared` ones may look like anything."""
    counts = Counter(cells.take(np.flatnonzero(~cells.missing)).as_labels())
    rows = counts.total()
    if cells.holds == "text" and not declared and (fault := _disguise(name, cells, counts)):
        if not given:
            raise ValueError(fault)
        warn(f"{fault} It is taken as labels here.")
    if len(counts) > max(rows / 2, _FEW) or len(counts) == rows >= _FEW:
        raise ValueError(
            f"Column {name!r} has {len(counts):,} different labels in {rows:,} rows, such as "
            f"{listing(list(counts)[:2])}. Labels that hardly repeat, as identifiers and free "
            "text do, cannot be learnt. Leave the column out."
        )
    if len(counts) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(counts):,} categories, but the limit is "
            f"{MAX_CATEGORIES:,}. Merge the rare ones or leave it out."
        )
    if cells.holds == "text" and not declared:
        _warn_of_twins(name, counts)


def _disguise(name: Name, cells: Cells, counts: Counter) -> str | None:
    """What is wrong, if the column is mostly numbers or times."""
    keep = f"If they are labels, pass categorical={[name]}."
    number = _NUMBER if len(counts) <= _FEW else _WITH_UNIT
    for pattern, what, advice in [
        (_TIME, "dates or times", "Convert them, as with pandas.to_datetime or to_timedelta."),
        (
            number,
            "numbers",
            "Convert them, as with read_csv's decimal=, thousands= and na_values=.",
        ),
    ]:
        common = counts.most_common(2 * MAX_CATEGORIES)
        like = {x: n for x, n in common if len(str(x)) < _LONGEST and pattern.fullmatch(str(x))}
        # Counted by distinct values too, as a mark for gaps may fill most rows.
        if 2 * sum(like.values()) <= sum(n for _, n in common) and 2 * len(like) <= len(common):
            continue
        # A few cells that do not parse make a reader keep the whole column as text: quote those.
        odd = {
            x
            for x in counts
            if what == "numbers" and not parses(x) and pattern.fullmatch(str(x)[:_LONGEST])
        }
        marked = np.array([x in odd for x in cells.values]) & ~cells.missing
        example = (
            f"{cells.values[marked][0]!r}, in {cells.where(marked)}"
            if odd
            else repr(next(iter(like)))
        )
        fault = f"Column {name!r} holds {what} kept as text (such as {example})"
        others = np.array([not pattern.fullmatch(str(x)[:_LONGEST]) for x in cells.values])
        if (others := others & ~cells.missing).any():
            fault += (
                f", and other text (such as {cells.values[others][0]!r}, in {cells.where(others)})"
            )
        return f"{fault}. {advice} {keep}"
    return None


def _warn_of_twins(name: Name, counts: Counter) -> None:
    spellings: dict[str, list[str]] = {}
    for label in counts:
        if isinstance(label, str):
            text = " ".join(label.split())
            spellings.setdefault(text.casefold() if len(text) > 2 else text, []).append(label)
    if twins := next((group for group in spellings.values() if len(group) > 1), None):
        warn(
            f"Column {name!r} has labels that differ only in spaces or case: {listing(twins)}. "
            f"They are kept apart. Merge them, or pass categorical={[name]} if that is meant."
        )
