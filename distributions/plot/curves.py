"""Plots of a training run and of a bijector."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bijectors import Bijector
from distributions.plot.canvas import DATA, MODEL, label, subplots
from distributions.table.density import TableDensity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def losses(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training loss by step, and the validation loss if there is one.

    Args:
        result: What `fit`, `fit_variational` or `fit_density` returned. A table density's
            networks are trained one after another, so its curves restart for each.
        ax: The axes to draw on; a new figure by default.
    """
    result = result.result if isinstance(result, TableDensity) else result
    training = np.asarray(result.losses)
    ax = subplots() if ax is None else ax
    ax.plot(np.arange(1, len(training) + 1), training, color=DATA, lw=0.8, label="training")
    validation = getattr(result, "validation_losses", None)
    if validation is not None and len(validation):
        ax.plot(result.validation_steps, validation, ".-", color=MODEL, label="validation")
    label(ax, "step", "loss")
    ax.legend(frameon=False)
    return ax


def bijector(
    bijector: Bijector,
    *,
    limits: tuple[float, float] = (-3.0, 3.0),
    condition: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the graph of a map of numbers, or what a map of the plane does to a square grid.

    Args:
        bijector: Elementwise, with one curve for each member of a batch, or over two features.
        limits: The range of the input. What lies outside the domain is left blank.
        condition: One condition, if the bijector takes any.
        ax: The axes to draw on; a new figure by default.
        **style: Passed to Matplotlib's `plot`.
    """
    ranks = (bijector.event_ndims_in, bijector.event_ndims_out)
    x = np.linspace(*limits, 401)
    if ranks == (0, 0):
        y = bijector.forward(x.reshape(-1, *(1 for _ in bijector.batch_shape)), condition=condition)
        lines, names = (x, np.reshape(y, (len(x), -1))), ("x", "forward(x)")
    elif (
        ranks == (1, 1) and not bijector.batch_shape and bijector.forward_event_shape((2,)) == (2,)
    ):
        grid = np.stack(np.meshgrid(np.linspace(*limits, 13), x), axis=-1)
        y = bijector.forward(np.concatenate([grid, grid[..., ::-1]], 1), condition=condition)
        lines, names = (np.asarray(y[..., 0]), np.asarray(y[..., 1])), ("y[0]", "y[1]")
        style = {"color": DATA, "linewidth": 0.8, **style}
    else:
        raise ValueError("Only an elementwise bijector or one map of the plane can be drawn.")
    ax = subplots() if ax is None else ax
    ax.plot(*lines, **style)
    label(ax, *names)
    if "label" in style:
        ax.legend(frameon=False)
    return ax
