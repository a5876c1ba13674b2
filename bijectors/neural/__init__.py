"""Splines, and layers that a network controls."""

from bijectors.neural.autoregressive import MaskedAutoregressive
from bijectors.neural.coupling import Coupling
from bijectors.neural.spline import RationalQuadraticSpline

__all__ = ["Coupling", "MaskedAutoregressive", "RationalQuadraticSpline"]
