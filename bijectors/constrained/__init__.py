"""Bijectors from real vectors onto structured sets."""

from bijectors.constrained.cholesky import CorrCholesky, LowerCholesky
from bijectors.constrained.vectors import Ordered, StickBreaking
from bijectors.constrained.zero_sum import ZeroSum

__all__ = ["CorrCholesky", "LowerCholesky", "Ordered", "StickBreaking", "ZeroSum"]
