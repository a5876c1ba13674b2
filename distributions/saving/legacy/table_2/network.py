"""One network for all columns, which corrects the conditionals of some Gaussians."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from distributions.saving.legacy.table_2.layout import Encoded, Layout
from distributions.stats.warps import Warp
from distributions.table.gaussians import SLOTS, Conditionals
from distributions.table.mixtures import (
    COMPONENTS,
    WARPED,
    Logistics,
    both_spaces,
    by_component,
    padded,
    sigmoid,
)
from distributions.table.network import Weights
from distributions.table.schema import FLOOR

_LARGEST_INPUT = 6.0
# Keeps a level's evidence finite where the other columns determine it.
_LEVEL_VARIANCE = 0.05


class Part(NamedTuple):
    """The modelled columns that are asked about, those of them that are smooth, and their atoms."""

    columns: slice = slice(None)
    smooth: slice = slice(None)
    atoms: slice = slice(None)


EVERYTHING = Part()


class Context(NamedTuple):
    """What the network is told of each row."""

    inputs: Any  # (inputs, rows)
    atom: Any  # (columns, rows): the atoms of the known cells.
    mean: Any  # (features, rows), of the warped Gaussian.
    variance: Any
    slot_mean: Any  # (slots, smooth, rows), of the unwarped ones.
    slot_log_scale: Any
    slot_logit: Any


def weight_shapes(
    layout: Layout, columns: int, hidden: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    """The name and the shape of each of a network's arrays."""
    widths = [2 * len(layout.feature_column) + columns, *hidden]
    outputs = len(layout.atom_feature)
    shapes: dict[str, tuple[int, ...]] = {"embedding": (hidden[0], len(layout.atom_column))}
    for i, (inner, outer) in enumerate(itertools.pairwise(widths)):
        shapes |= {f"weight_{i}": (outer, inner), f"bias_{i}": (outer, 1)}
    return shapes | {
        "atom_weight": (outputs, hidden[-1]),
        "atom_bias": (outputs, 1),
        "atom_trust": (layout.modelled, 1),
        "smooth_weight": (3, COMPONENTS, layout.smooth, hidden[-1]),
        "smooth_bias": (3, COMPONENTS, layout.smooth, 1),
        "smooth_trust": (WARPED, layout.smooth, 1),
        "smooth_rest": (2, layout.smooth, 1),
    }


def conditionals(factor: Any, innovations: Any, known: Any, xp: Any) -> Conditionals:
    """About 0, from a factor that takes the known features first. Those get a variance of 1."""
    innovations = innovations * known
    log_scales = xp.log(xp.diagonal(factor, axis1=-2, axis2=-1) * math.sqrt(2 * math.pi))
    evidence = -(0.5 * innovations**2 + log_scales[..., None] * known).sum(-2, keepdims=True)
    variance = factor**2 @ (1.0 - known) + known + 0 * evidence
    return Conditionals(factor @ innovations, variance, evidence)


def inflated(found: Sequence[Any], mean: Any, rows: Any, known: Any, xp: Any) -> Conditionals:
    """Conditionals about the Gaussians' means, widened by Akaike's final prediction error."""
    (shift, variance, evidence), rows = found, rows[:, None, None]
    used = xp.minimum(1 + known.sum(0), 0.8 * rows)
    wider = variance * (rows + used) / (rows - used)
    return Conditionals(shift + mean[..., None], wider, evidence[:, 0])


def make_context(
    layout: Layout,
    rows: Encoded,
    z: Any,
    beliefs: Conditionals,
    slots: tuple[Any, Any, Any],
    xp: Any,
    part: Part = EVERYTHING,
) -> Context:
    """The context of rows with the warped features `z`.

    `slots` holds each slot's Gaussian, each slot's weight, and each feature's spread.
    """
    which, shares, spread = slots
    known = xp.broadcast_to(rows.known, rows.value.shape)
    # Unknown features enter as their conditional means, so the mask need not be learnt as well.
    inputs = [beliefs.mean[0], z * rows.known[layout.feature_column], known - 0.5]
    mean, variance = (array[:, : layout.smooth][:, part.smooth] for array in beliefs[:2])
    log_scale = 0.5 * xp.log(variance[which])
    joint = beliefs.evidence[which] + xp.log(shares)[:, None]
    joint = xp.maximum(joint - joint.max(0), -25.0)
    posterior = joint - xp.log(xp.exp(joint).sum(0))
    # The Gaussians of either space take over where they are far sharper, as in an exact relation.
    relative = log_scale.max(0) - xp.log(spread[: layout.smooth][part.smooth, None])
    lead = 0.5 * xp.log(variance[0]) - relative
    sharper = xp.clip(3 * (lead - xp.clip(lead, -0.5, 0.5)), -12.0, 12.0)
    return Context(
        xp.clip(xp.concatenate(inputs), -_LARGEST_INPUT, _LARGEST_INPUT),
        xp.where(known, rows.atom, -1),
        beliefs.mean[0],
        beliefs.variance[0],
        mean[which],
        log_scale,
        posterior[:, None] + sharper,
    )


def predict(
    weights: Weights,
    layout: Layout,
    context: Context,
    xp: Any,
    *,
    bounded: bool,
    part: Part = EVERYTHING,
) -> tuple[Any, Logistics]:
    """The atoms and the components of `part`. `bounded` says if any smooth part has limits."""
    hidden = _hidden(weights, layout, context, xp)
    logits, loc, log_scale = _components(weights, layout, context, hidden, xp, part)
    scale, smooth = xp.exp(log_scale), xp.exp(xp.clip(logits, -30.0, 30.0))
    mass = smooth
    if bounded:
        warp = Warp(*layout.warp[:, : layout.smooth][:, part.smooth])
        limits = both_spaces(warp, layout.limits[:, part.smooth], xp)
        low, high = by_component(limits, COMPONENTS, xp).swapaxes(0, 1)
        loc = xp.clip(loc, low - 4 * scale, high + 4 * scale)  # Each keeps some mass in range.
        ends = (xp.clip(end - loc, -40 * scale, 40 * scale) / scale for end in (high, low))
        mass = smooth * xp.subtract(*(sigmoid(end, xp) for end in ends))
    atoms = xp.exp(xp.clip(_atom_logits(weights, layout, context, hidden, xp, part), -30.0, 30.0))
    membership, count = layout.membership[part.columns, part.atoms], smooth.shape[1]
    total = membership @ atoms + padded(mass.sum(0), len(membership), xp)
    levels = membership.sum(1, keepdims=True)
    share = xp.where(levels > 0, 1 - FLOOR, 1.0) / total
    atoms = atoms * (membership.T @ share) + membership.T @ (FLOOR / xp.maximum(levels, 1))
    return atoms, Logistics(smooth * share[:count], loc, scale)


def _hidden(weights: Weights, layout: Layout, context: Context, xp: Any) -> Any:
    dtype = weights["weight_0"].dtype
    present = context.atom[layout.atom_column] == xp.arange(len(layout.atom_column))[:, None]
    state = context.inputs.astype(dtype)
    for i in range(sum(name.startswith("weight_") for name in weights)):
        new = weights[f"weight_{i}"] @ state
        new += weights[f"bias_{i}"]
        if i == 0:
            new += weights["embedding"] @ present.astype(dtype)
        new = xp.maximum(new, 0)
        if i and new.shape == state.shape:
            new += state
        state = new
    return state


def _components(
    weights: Weights, layout: Layout, context: Context, hidden: Any, xp: Any, part: Part
) -> tuple[Any, Any, Any]:
    """Logits, locations and log-scales, as corrections to those of the Gaussians."""
    matrix = weights["smooth_weight"][:, :, part.smooth]
    out = matrix.reshape(math.prod(matrix.shape[:3]), len(hidden)) @ hidden
    out = out.reshape(*matrix.shape[:3], hidden.shape[1])
    logits, shift, stretch = out + weights["smooth_bias"][:, :, part.smooth]
    trust = weights["smooth_trust"][:, part.smooth]
    rest_mean, rest_log_scale = weights["smooth_rest"][:, part.smooth]
    mean, variance = (a[: layout.smooth][part.smooth] for a in (context.mean, context.variance))
    mean = rest_mean + trust * (mean - rest_mean)
    log_scale = rest_log_scale + trust * (0.5 * xp.log(variance) - rest_log_scale)
    shape = (SLOTS, *logits.shape[1:])
    mean = xp.concatenate([mean, context.slot_mean])
    log_scale = xp.concatenate(
        [
            xp.broadcast_to(log_scale, (WARPED, *shape[1:])),
            xp.broadcast_to(context.slot_log_scale, shape),
        ]
    )
    logits = xp.concatenate([logits[:WARPED], logits[WARPED:] + context.slot_logit])
    return logits, mean + xp.exp(log_scale) * shift, log_scale + xp.clip(stretch, -8.0, 3.0)


def _atom_logits(
    weights: Weights, layout: Layout, context: Context, hidden: Any, xp: Any, part: Part
) -> Any:
    """The network's logits, plus the Gaussian's evidence, as in linear discriminant analysis."""
    feature = layout.atom_feature[part.atoms]
    variance = context.variance + _LEVEL_VARIANCE
    mean, precision = xp.clip(context.mean, -1e3, 1e3)[feature], (1 / variance)[feature]
    log_ratio = xp.log(variance / (1 + _LEVEL_VARIANCE))[feature]
    on, off, on_weight, off_weight = layout.atom_evidence[:, part.atoms]
    evidence = sum(
        weight * (at**2 / (1 + _LEVEL_VARIANCE) - (at - mean) ** 2 * precision - log_ratio)
        for at, weight in [(on, on_weight), (off, off_weight)]
    )
    trust = layout.membership[:, part.atoms].T @ weights["atom_trust"]
    logits = weights["atom_weight"][part.atoms] @ hidden + weights["atom_bias"][part.atoms]
    return logits + trust * xp.clip(evidence / 2, -15.0, 15.0)
