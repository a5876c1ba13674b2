"""Distributions made of others."""

from distributions.composite.independent import Independent
from distributions.composite.mixture import Mixture
from distributions.composite.transformed import Transformed

__all__ = ["Independent", "Mixture", "Transformed"]
