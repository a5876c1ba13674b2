"""Exports of the new layers, until they are listed in `__init__.py`."""

from bijectors.constrained.zero_sum import ZeroSum
from bijectors.elementwise.soft_clip import SoftClip
from bijectors.linear.bases import DCT, Cumsum, Haar
from bijectors.linear.low_rank import LowRankLinear
from bijectors.neural.bernstein import Bernstein
from bijectors.neural.block_autoregressive import BlockAutoregressive
from bijectors.neural.circular import CircularShift, CircularSpline
from bijectors.neural.embed import EmbedCondition
from bijectors.neural.ode import ODE
from bijectors.neural.planar import Planar

__all__ = [
    "DCT",
    "ODE",
    "Bernstein",
    "BlockAutoregressive",
    "CircularShift",
    "CircularSpline",
    "Cumsum",
    "EmbedCondition",
    "Haar",
    "LowRankLinear",
    "Planar",
    "SoftClip",
    "ZeroSum",
]
