"""Splines, layers that a network controls, and stacks of them."""

from bijectors.neural.autoregressive import MaskedAutoregressive
from bijectors.neural.coupling import Coupling
from bijectors.neural.scan import Scan
from bijectors.neural.spline import RationalQuadraticSpline

__all__ = ["Coupling", "MaskedAutoregressive", "RationalQuadraticSpline", "Scan"]
