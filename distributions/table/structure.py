"""Which columns each network reads, and in which orders a member takes them."""

import math

import numpy as np

from distributions.table.design import Design
from distributions.table.schema import StandardRows

_ROWS = 5000
_MOST_BINS = 32


def dependence(design: Design, rows: StandardRows) -> np.ndarray:
    """The mutual information of each modelled column with each input, from binned values."""
    rows = rows.take(np.arange(min(rows.value.shape[1], _ROWS)))
    (owner, atoms), count = design.inputs, rows.value.shape[1]
    values, atom = design.read_inputs(rows, design.schema.features(rows, np)[1], np)
    cuts = np.linspace(0, 1, 3 + round(count ** (1 / 3) / 3))[1:-1]
    indicators = []
    for i, shown in enumerate(rows.shown[owner]):
        is_labels = atoms[i] and (atom[i, shown] >= 0).all() and not values[i].any()
        edges = np.quantile(values[i, shown], cuts) if shown.any() else []
        bins = atom[i] % _MOST_BINS if is_labels else np.searchsorted(edges, values[i])
        indicators.append((bins == np.unique(bins)[:, None]) & shown)
    starts = np.cumsum([0, *map(len, indicators[:-1])])
    sizes = np.array([np.count_nonzero(own.any(1)) for own in indicators])
    stacked = np.concatenate(indicators, dtype=np.float32)
    joint = (stacked @ stacked.T).astype(float)
    margins = np.add.reduceat(joint, starts, axis=1)
    pairs = np.add.reduceat(margins, starts, axis=0)

    def entropy(counts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(counts * np.log(np.maximum(counts, 1)), starts, axis=0)

    total = np.add.reduceat(entropy(joint), starts, axis=1) - entropy(margins) - entropy(margins).T
    total += pairs * np.log(np.maximum(pairs, 1)) - np.outer(sizes - 1, sizes - 1) / 2  # Miller's.
    information = np.where(owner[:, None] == owner, -np.inf, total / np.maximum(pairs, 1))
    # A date depends on an input as much as any unit of its calendar does.
    return np.array([information[owner == i].max(0) for i in range(len(design.modelled))])


def choose_inputs(design: Design, information: np.ndarray) -> np.ndarray:
    """The inputs that each column depends on most, or that it shares a rule with."""
    merit = information.copy()
    for rule in design.rules:
        modelled = [i for i in rule.columns if i < len(merit)]
        merit[np.ix_(modelled, rule.columns)] += 0.1
    return np.sort(np.argsort(-merit, axis=1, kind="stable")[:, : design.reads]).astype(np.int32)


def choose_orders(
    rng: np.random.Generator, design: Design, information: np.ndarray, count: int
) -> np.ndarray:
    """Orders in which each column follows one that it depends on, as far as the rules allow."""
    modelled = len(design.modelled)
    earlier = np.zeros((len(design.columns),) * 2, bool)
    for rule in design.rules:
        for first, second in rule.precedence(design.columns):
            earlier[second, first] = True
    earlier, orders = earlier[:modelled, :modelled], []
    # A column is easier to learn from a date's calendar than the calendar from the column.
    head_start = np.isin(np.arange(modelled), design.dated)
    for _ in range(min(count, math.factorial(min(modelled, 4)))):
        # Prim's algorithm, from a random root and with noisy weights, so that the orders differ.
        weights = information[:, :modelled].clip(1e-3) * rng.lognormal(0, 0.3, earlier.shape)
        pull, left, order = (
            1e-4 * rng.random(modelled) + 100 * head_start,
            np.ones(modelled, bool),
            [],
        )
        for _ in range(modelled):
            ready = left & ~(earlier & left).any(1)
            order.append(i := int(np.where(ready if ready.any() else left, pull, -1).argmax()))
            left[i], pull = False, np.maximum(pull, weights[:, i])
        orders.append(order)
    return np.array(orders, np.int32)
