"""Find the rules that every row obeys, where the rows are strong evidence for them.

Each kind of rule is measured against chance: the probability that the rows would obey it if the
columns were independent.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import special, stats

from distributions.table.columns import FEWEST_ROWS, Category, Column, Number
from distributions.table.rules import LinearRule, LookupRule, Rule

# Candidates are sought in this many rows, and then checked in all.
_ROWS = 5000
# A rule's log-chance must be under minus this, less what the number of candidates explains.
_EVIDENCE = 7.0
_EVIDENCE_PER_TERM = 5.0
# With gaps, a sum is sought among this many of a column's closest relatives.
_MOST_RELATIVES = 8


def find_rules(columns: Sequence[Column], modelled: int, values: np.ndarray) -> tuple[Rule, ...]:
    """The rules of `(columns, rows)` that involve at least one of the first `modelled`."""
    some = values[:, np.random.default_rng(0).permutation(values.shape[1])[:_ROWS]]
    lookups = list(_lookups(columns, modelled, values, some))
    linear = [*_sums(columns, modelled, some), *_orderings(columns, modelled, some)]
    linear = [rule for rule in linear if _holds(rule, values)]
    # One relation needs one rule, and one that is stated as a sum also holds for unseen values.
    pairs = {frozenset(rule.columns) for rule in linear if rule.exact}
    lookups = [rule for rule in lookups if frozenset(rule.columns) not in pairs]
    linear = [rule for rule in linear if rule.exact or frozenset(rule.columns) not in pairs]
    linear = [rule for rule in linear if not _follows_from_a_sum(rule, linear, columns)]
    return (*(_tolerant(rule, columns) for rule in linear), *lookups)


def _follows_from_a_sum(
    rule: LinearRule, rules: Sequence[LinearRule], columns: Sequence[Column]
) -> bool:
    """A sum of terms that are never negative is at least each of them."""
    return (not rule.exact and not rule.constant) and any(
        other.exact
        and other.columns[-1] == rule.columns[1]
        and rule.columns[0] in other.columns
        and min(other.weights) >= 1
        and min(other.constant, *(getattr(columns[j], "least", 0) for j in other.columns[:-1])) >= 0
        for other in rules
    )


def _tolerant(rule: LinearRule, columns: Sequence[Column]) -> LinearRule:
    """Rows may come back in float32. A grid restores their digits, and a sum without one cannot."""
    own = [columns[j] for j in rule.columns]
    if not rule.exact or all(not isinstance(c, Number) or c.grid.step for c in own):
        return rule
    harmless = min(1e-4 * c.scale / (abs(c.center) + c.scale) for c in own)
    single = 2 * float(np.finfo(np.float32).eps)
    return replace(rule, precision=max(rule.precision, min(single, harmless)))


def _holds(rule: LinearRule, values: np.ndarray) -> bool:
    excess, size = _excess(rule, values)
    return not (excess < -size).any() and not (rule.exact and (excess > size).any())


def _excess(rule: LinearRule, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By how much the last column passes the rule's right side, and the rounding error of that."""
    terms = values[list(rule.columns)] * np.r_[np.negative(rule.weights), 1.0][:, None]
    size = np.abs(terms).sum(0) + abs(rule.constant)
    return terms.sum(0) - rule.constant, rule.precision * size


def _precision(columns: Sequence[Column]) -> float:
    return max([2 * c.precision for c in columns if isinstance(c, Number)] + [1e-14])


def _lookups(
    columns: Sequence[Column], modelled: int, values: np.ndarray, some: np.ndarray
) -> Iterator[LookupRule]:
    keys = [i for i, column in enumerate(columns) if len(column.atoms) > 1]
    threshold = _EVIDENCE + math.log(max(len(keys) * len(columns), 1))
    for i in keys:
        column, atom = columns[i], columns[i].atom_of(some[i])
        usable = (atom >= 0) & ~np.isin(atom, column.rare)
        if isinstance(column, Number) and usable.sum() < 0.9 * np.isfinite(some[i]).sum():
            continue
        for j in range(modelled if i >= modelled else len(columns)):
            rows = usable & ~np.isnan(some[j])
            if j == i or _lookup(column, atom[rows], some[j, rows]) is None:
                continue
            shares = np.unique(some[j, rows], return_counts=True)[1] / rows.sum()
            sizes = np.bincount(atom[rows])
            chance = sum(special.logsumexp(size * np.log(shares)) for size in sizes[sizes > 1])
            if chance > -threshold:
                continue
            every = column.atom_of(values[i])
            rows = (every >= 0) & ~np.isin(every, column.rare) & ~np.isnan(values[j])
            if (table := _lookup(column, every[rows], values[j, rows])) is not None:
                yield LookupRule((i, j), tuple(table.tolist()))


def _lookup(key: Column, atom: np.ndarray, x: np.ndarray) -> np.ndarray | None:
    """The one value that goes with each atom, if there is one. An atom of few rows gets NaN."""
    table = np.full(len(key.atoms), np.nan)
    table[atom] = x
    if (table[atom] != x).any():
        return None
    return np.where(np.bincount(atom, minlength=len(table)) >= FEWEST_ROWS, table, np.nan)


def _orderings(columns: Sequence[Column], modelled: int, some: np.ndarray) -> Iterator[LinearRule]:
    numbers = {i: c for i, c in enumerate(columns) if isinstance(c, Number)}
    threshold = _EVIDENCE + math.log(max(len(numbers) * (len(numbers) - 1) / 2, 1)) / 2
    for (i, low), (j, high) in itertools.permutations(numbers.items(), 2):
        if min(i, j) >= modelled or low.holds != high.holds or (some[j] < some[i]).any():
            continue
        a, b = some[[i, j]][:, ~np.isnan(some[i] + some[j])]
        if len(a) < 2 or not (lead := b - a).std():
            continue
        # Numbers of any meaning can have an order. It is a rule if their correlation does not
        # explain it, and their difference crowds against 0.
        is_time = low.holds != "numbers"
        chance = _reversals(a, b, correlated=not is_time)
        chance = chance if is_time else min(chance, special.ndtr(-lead.mean() / lead.std()))
        if len(a) * math.log1p(-chance) > -threshold:
            continue
        step = high.grid.step if high.grid.step == low.grid.step else 0.0
        # Never equal, although many rows are one step apart.
        strict = step and lead.min() > step / 2 and (lead < 1.5 * step).sum() > 2 * threshold
        yield LinearRule((i, j), (1.0,), step if strict else 0.0, False, _precision([low, high]))


def _reversals(a: np.ndarray, b: np.ndarray, *, correlated: bool) -> float:
    """`P(a > b)` for independent columns, or for ones that a Gaussian copula joins."""
    scores = special.ndtri(stats.rankdata([a, b], axis=1) / (len(a) + 1))
    slope = np.corrcoef(scores)[0, 1] if correlated and scores.std(1).all() else 0.0
    z, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    ranks = special.ndtr([z, slope * z + np.sqrt(max(1 - slope**2, 0)) * noise]) * (len(a) - 1)
    first, second = np.take_along_axis(np.sort([a, b]), np.rint(ranks).astype(int), axis=1)
    return min(float(np.mean(first > second)), 0.5)


def _sums(columns: Sequence[Column], modelled: int, some: np.ndarray) -> Iterator[LinearRule]:
    """Exact linear relations, each solved for the column that is best drawn last."""
    known = ~np.isnan(some)
    numeric = [
        i
        for i, c in enumerate(columns)
        if (isinstance(c, Number) or c.storage.dtype == "bool")
        and len(np.unique(some[i, known[i]])) > 1
    ]

    def lateness(i: int) -> tuple:
        column = columns[i]
        if isinstance(column, Category):
            return i < modelled, False, False, 0.0, 0.0
        if column.holds == "dates":
            return i < modelled, column.smooth, True, -column.grid.step, column.center
        return i < modelled, column.smooth, False, -column.grid.step, np.nanstd(some[i])

    numeric.sort(key=lateness)
    solved: set[int] = set()
    for group in _groups(some, numeric):
        group = [i for i in group if i not in solved]
        rows = some[:, known[group].all(0)]
        for rule in _relations(columns, group, rows):
            if rule.columns[-1] < modelled and _is_no_accident(rule, some):
                solved.add(rule.columns[-1])
                yield rule


def _groups(some: np.ndarray, numeric: list[int]) -> Iterator[list[int]]:
    """Sets of columns to look for relations in: all, and with gaps each one's relatives too."""
    yield numeric
    if not np.isnan(x := some[numeric]).any() or len(numeric) < 3:
        return
    known = ~np.isnan(x)
    z = np.nan_to_num((x - np.nanmean(x, 1, keepdims=True)) / np.nanstd(x, 1, keepdims=True))
    precision = np.linalg.inv(z @ z.T / len(z.T) + 1e-3 * np.eye(len(z)))
    for closeness in np.abs(precision) / np.sqrt(np.diag(precision)):
        nearest = np.argsort(-closeness)[:_MOST_RELATIVES]
        complete = np.logical_and.accumulate(known[nearest]).sum(1)
        yield [numeric[k] for k in np.sort(nearest[complete >= 3 * _MOST_RELATIVES])]


def _relations(
    columns: Sequence[Column], group: list[int], rows: np.ndarray
) -> Iterator[LinearRule]:
    """Each column of `group` that is a linear function of those before it, in complete rows."""
    free: list[int] = []
    basis = np.zeros((0, rows.shape[1]))
    for i in group if rows.shape[1] > 2 else ():
        if len(free) + 3 > rows.shape[1] or not (spread := rows[i].std()):
            continue
        residual = (rows[i] - rows[i].mean()) / spread
        for _ in range(2):  # Gram-Schmidt, twice over for its digits.
            residual -= (basis @ residual) @ basis
        if residual.std() < 1e-2 and (rule := _solved(columns, free, i, rows)):
            yield rule
        elif residual.std() > 1e-12:
            free.append(i)
            basis = np.vstack([basis, residual / np.linalg.norm(residual)])


def _solved(
    columns: Sequence[Column], free: list[int], i: int, rows: np.ndarray
) -> LinearRule | None:
    """The rule for column `i`, in the simplest numbers with which it holds."""

    def regression(terms: list[int]) -> tuple[np.ndarray, np.ndarray]:
        centred = rows[terms] - rows[terms].mean(1, keepdims=True)
        spreads = centred.std(1)
        slopes = np.linalg.lstsq(centred.T / spreads, rows[i] - rows[i].mean())[0]
        misses = rows[i] - rows[i].mean() - slopes / spreads @ centred
        return slopes / spreads, np.abs(slopes) > 10 * misses.std() + 1e-12 * rows[i].std()

    terms = [j for j, matters in zip(free, regression(free)[1], strict=True) if matters]
    if not terms:
        return None
    fitted, precision = regression(terms)[0], _precision([columns[j] for j in (*terms, i)])
    fractions = np.array([float(Fraction(w).limit_denominator(1000)) or w for w in fitted])
    for weights in (fractions, np.array([float(f"{w:.6g}") for w in fitted]), fitted):
        offsets = rows[i] - weights @ rows[terms]
        # Where the terms are small the constant has the most digits.
        constant = float(np.median(offsets[np.argsort(np.abs(rows[i]))[:9]]))
        for rounded in (0.0, *(float(f"{constant:.{digits}g}") for digits in (3, 6, 10, 17))):
            rule = LinearRule((*terms, i), tuple(weights.tolist()), rounded, True, precision)
            if _holds(rule, rows):
                return rule
    return None


def _is_no_accident(rule: LinearRule, some: np.ndarray) -> bool:
    """Sparse columns can add up by chance, and then they do so in shuffled rows too."""
    rows = some[:, ~np.isnan(some[list(rule.columns)]).any(0)]
    if not _holds(rule, rows):
        return False
    excess, size = _excess(rule, np.random.default_rng(0).permuted(rows, axis=1))
    count = rows.shape[1]
    chance = (np.count_nonzero(np.abs(excess) <= size) + 1) / (count + 1)
    needed = _EVIDENCE + _EVIDENCE_PER_TERM * len(rule.columns)
    return bool((count - len(rule.columns)) * math.log(chance) < -needed)
