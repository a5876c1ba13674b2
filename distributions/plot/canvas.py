"""Axes, labels and colours shared by the plots."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA, MODEL = "C0", "C1"


def subplots(*shape: int, **options: Any) -> Any:
    """The axes of a new figure."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need Matplotlib: pip install matplotlib.") from error
    return plt.subplots(*shape, layout="constrained", **options)[1]


def label(ax: "Axes", x: object = None, y: object = None) -> None:
    """Label the axes with plain text: a `$` in a column's name must not start a formula."""
    for axis, text in [(ax.xaxis, x), (ax.yaxis, y)]:
        if text is not None:
            axis.set_label_text(str(text), parse_math=False, usetex=False)
