"""Splines, and layers that a network controls."""

from bijectors.neural.autoregressive import MaskedAutoregressive
from bijectors.neural.bernstein import Bernstein
from bijectors.neural.block_autoregressive import BlockAutoregressive
from bijectors.neural.circular import CircularShift, CircularSpline
from bijectors.neural.coupling import Coupling
from bijectors.neural.embed import EmbedCondition
from bijectors.neural.ode import ODE
from bijectors.neural.planar import Planar
from bijectors.neural.spline import RationalQuadraticSpline

__all__ = [
    "ODE",
    "Bernstein",
    "BlockAutoregressive",
    "CircularShift",
    "CircularSpline",
    "Coupling",
    "EmbedCondition",
    "MaskedAutoregressive",
    "Planar",
    "RationalQuadraticSpline",
]
