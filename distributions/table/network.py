"""The networks that read a row's other cells and give a mixture for each column.

Together they are an any-order autoregressive model (Uria, Murray and Larochelle, 2014), with a
small perceptron for each column, so that one pass gives every conditional of an order. Every
function takes `xp`, which is NumPy or `jax.numpy`: JAX trains, and NumPy answers with nothing to
compile.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from distributions.table import calendars
from distributions.table.mixtures import (
    COMPONENTS,
    WARPED,
    Logistics,
    Targets,
    by_component,
    log_probs,
    padded,
    sigmoid,
)
from distributions.table.schema import BLOCK, Part, Schema

Weights = dict[str, Any]

LARGEST_INPUT = 6.0
"""An input stops at this many standard deviations, so that a correction stops growing there."""

CODE = 8
"""How many numbers stand for each input."""

OUTPUTS = ("logit", "shift", "stretch")
"""What a network corrects in each component."""

# A number enters as a constant, as itself, and as ramps between knots (Gorishniy, Rubachev and
# Babenko, 2022). Each of those is a line that is clipped.
_KNOTS = np.linspace(-2.8, 2.8, CODE - 1)
_SLOPES = np.array([0, 0.7, *(1 / np.diff(_KNOTS))], np.float32)[:, None]
_INTERCEPTS = np.array([0.5, 0, *(-_KNOTS[:-1] / np.diff(_KNOTS) - 0.5)], np.float32)[:, None]
_HEIGHTS = np.array([0.5, LARGEST_INPUT, *[0.5] * (CODE - 2)], np.float32)[:, None]
# Keeps a level's evidence finite where the other columns determine it.
_LEVEL_VARIANCE = 0.05


class Wiring(NamedTuple):
    """Which inputs each column's network reads."""

    inputs: Any  # (modelled, count)
    offsets: Any  # (modelled, count): where each one's atoms start in the column's embedding.


class Context(NamedTuple):
    """What the networks of some columns are told of each row."""

    value: Any  # (inputs, rows): warped, so roughly standard normal.
    atom: Any
    sees: Any  # (columns, count, rows): which of its inputs a column is given.
    hint: Any  # (columns, 2, rows): the mean and the log-scale that the warped Gaussian gives it.
    feature_mean: Any  # (features, rows), of the warped Gaussian.
    feature_variance: Any
    mean: Any  # (components, smooth, rows): what the Gaussian that each one follows says.
    scale: Any
    logit: Any
    limits: Any  # (2 spaces, 2, smooth, rows), or None if no smooth part has any.
    allowed: Any  # (blocks, BLOCK, rows): the atoms that the rules leave, or None without rules.


class Mixtures(NamedTuple):
    """The distributions of some columns, for each row (last axis)."""

    atoms: Any  # (blocks, BLOCK, rows): probabilities.
    smooth: Logistics  # (components, smooth, rows)
    logits: Any  # (calendars, weights, rows)


def weight_shapes(
    schema: Schema, inputs: int, atoms: int, dated: int, hidden: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    """The name and the shape of each array, if a column reads `inputs` with up to `atoms`.

    The first axis is over what the name starts with: columns, smooth ones, blocks or calendars.
    """
    columns, smooth, blocks = schema.modelled, schema.smooth, len(schema.block_column)
    shapes: dict[str, tuple[int, ...]] = {"column_embedding": (columns, atoms, CODE)}
    for i, (inner, outer) in enumerate(itertools.pairwise([CODE * inputs, *hidden])):
        shapes[f"column_weight_{i}"] = (columns, outer, inner)
        shapes[f"column_bias_{i}"] = (columns, outer, 1)
    for name in OUTPUTS:
        shapes[f"smooth_{name}"] = (smooth, COMPONENTS, hidden[-1])
        shapes[f"smooth_{name}_bias"] = (smooth, COMPONENTS, 1)
    return shapes | {
        "column_hint": (columns, hidden[0], 2),
        "column_trust": (columns, 1, 1),
        "smooth_trust": (smooth, COMPONENTS, 1),
        "block_weight": (blocks, BLOCK, hidden[-1]),
        "block_bias": (blocks, BLOCK, 1),
        "calendar_weight": (dated, calendars.BASIS.shape[1], hidden[-1]),
        "calendar_bias": (dated, calendars.WEIGHTS, 1),
    }


def unflatten(vector: Any, shapes: Mapping[str, tuple[int, ...]], xp: Any) -> Weights:
    """The arrays of networks that are kept as one vector."""
    ends = list(itertools.accumulate(map(math.prod, shapes.values())))
    parts = zip(shapes.items(), xp.split(vector, ends[:-1]), strict=True)
    return {name: part.reshape(shape) for (name, shape), part in parts}


def predict(
    weights: Weights,
    schema: Schema,
    wiring: Wiring,
    context: Context,
    part: Part,
    dated: Sequence[int],
    xp: Any,
    dropout: Any = None,
) -> Mixtures:
    """The distribution of each column of `part`. `dated` are the columns that have calendars."""
    hidden = _hidden(weights, wiring, context, part, xp, dropout)
    logits, loc, scale = _components(weights, context, hidden, part, xp)
    mass = weight = xp.exp(xp.clip(logits, -30.0, 30.0))
    if context.limits is not None:
        low, high = by_component(context.limits, COMPONENTS, xp).swapaxes(0, 1)
        loc = xp.clip(loc, low - 4 * scale, high + 4 * scale)  # Each keeps some mass in range.
        low, high = (xp.clip(end - loc, -40 * scale, 40 * scale) / scale for end in (low, high))
        mass = weight * (sigmoid(high, xp) - sigmoid(low, xp))
    owner = schema.block_column[part.blocks] - part.columns.start
    atoms = _atom_logits(weights, schema, context, hidden[owner], part, xp)
    atoms = xp.exp(xp.clip(atoms, -30.0, 30.0)) * schema.atom_learned[part.blocks]
    if context.allowed is not None:
        atoms = xp.where(context.allowed, atoms, 0)
    membership, fixed = schema.membership[part.columns, part.blocks], schema.atom_fixed[part.blocks]
    total = membership @ atoms.sum(1) + padded(mass.sum(0), len(hidden), xp)
    share = (1 - membership @ fixed.sum(1)) / xp.maximum(total, 1e-18)
    own = [j for j, i in enumerate(dated) if part.columns.start <= i < part.columns.stop]
    calendar = slice(own[0], own[-1] + 1) if own else slice(0)
    states = hidden[np.array(dated[calendar], int) - part.columns.start]
    patterns = calendars.BASIS @ (weights["calendar_weight"][calendar] @ states)
    return Mixtures(
        atoms * share[owner][:, None] + fixed,
        Logistics(weight * share[: mass.shape[1]], loc, scale),
        xp.clip(patterns + weights["calendar_bias"][calendar], -14.0, 7.0),
    )


def score(schema: Schema, mixtures: Mixtures, targets: Targets, xp: Any) -> Any:
    """The log-density of every modelled cell, in standard units."""
    hit = targets.atom[schema.block_column][:, None] == schema.atom_position
    atom_mass = schema.membership @ xp.where(hit, mixtures.atoms, 0).sum(1)
    return log_probs(atom_mass, *mixtures[1:], targets, schema.step[: schema.smooth], xp)


def _hidden(
    weights: Weights, wiring: Wiring, context: Context, part: Part, xp: Any, dropout: Any
) -> Any:
    inputs, embedding = wiring.inputs[part.columns], weights["column_embedding"][part.columns]
    codes = xp.clip(context.value[inputs][:, :, None] * _SLOPES + _INTERCEPTS, -_HEIGHTS, _HEIGHTS)
    if embedding.size:
        atom, (columns, size, _) = context.atom[inputs], embedding.shape
        starts = wiring.offsets[part.columns] + size * np.arange(columns, dtype=np.int32)[:, None]
        places = xp.where(atom < 0, size * columns, starts[..., None] + atom)
        table = padded(embedding.reshape(-1, CODE), size * columns + 1, xp)
        codes = codes + table.take(places, axis=0, mode="clip").swapaxes(2, 3)
    codes = codes * context.sees[:, :, None].astype(codes.dtype)
    state = codes.reshape(len(inputs), CODE * inputs.shape[1], codes.shape[-1])
    for i in range(sum(name.startswith("column_weight") for name in weights)):
        new = weights[f"column_weight_{i}"][part.columns] @ state
        new += weights[f"column_bias_{i}"][part.columns]
        if i == 0:
            new += weights["column_hint"][part.columns] @ context.hint
        new = xp.maximum(new, 0)
        if dropout is not None:
            new *= dropout[i, : new.shape[1]]
        if i and new.shape == state.shape:
            new += state
        state = new
    return state


def _components(
    weights: Weights, context: Context, hidden: Any, part: Part, xp: Any
) -> tuple[Any, Any, Any]:
    """Logits, locations and scales, as corrections to those of the Gaussians."""
    count, arrays = part.smooth.stop - part.smooth.start, []
    # A product for each, since XLA does not vectorise the gradient of one that is sliced.
    for name in OUTPUTS:
        out = weights[f"smooth_{name}"][part.smooth] @ hidden[:count]
        arrays.append((out + weights[f"smooth_{name}_bias"][part.smooth]).swapaxes(0, 1))
    logits, shift, stretch = arrays
    # A component can lean back from the regression, towards the column's own mean.
    lean = weights["smooth_trust"][part.smooth].swapaxes(0, 1) * context.hint[:count, 0]
    mean = context.mean + lean * (np.arange(COMPONENTS) < WARPED)[:, None, None]
    logits, unit = logits + context.logit, context.scale
    return logits, mean + unit * shift, unit * xp.exp(xp.clip(stretch, -8.0, 3.0))


def _atom_logits(
    weights: Weights, schema: Schema, context: Context, hidden: Any, part: Part, xp: Any
) -> Any:
    """The network's logits, plus the Gaussian's evidence, as in linear discriminant analysis."""
    feature = schema.atom_feature[part.blocks] - part.features.start
    variance = context.feature_variance + _LEVEL_VARIANCE
    mean, precision = context.feature_mean[feature], (1 / variance)[feature]
    log_ratio = xp.log(variance / (1 + _LEVEL_VARIANCE))[feature]
    on, off, on_weight, off_weight = schema.atom_evidence[:, part.blocks]
    evidence = sum(
        weight * (at**2 / (1 + _LEVEL_VARIANCE) - (at - mean) ** 2 * precision - log_ratio)
        for at, weight in [(on, on_weight), (off, off_weight)]
    )
    trust = weights["column_trust"][schema.block_column[part.blocks]]
    logits = weights["block_weight"][part.blocks] @ hidden + weights["block_bias"][part.blocks]
    return logits + trust * xp.clip(evidence / 2, -15.0, 15.0)
