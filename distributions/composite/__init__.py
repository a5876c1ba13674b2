"""Distributions made of others."""

from distributions.composite.cdf import CDF
from distributions.composite.independent import Independent
from distributions.composite.mixture import Mixture
from distributions.composite.transformed import Transformed
from distributions.composite.truncated import Truncated

__all__ = ["CDF", "Independent", "Mixture", "Transformed", "Truncated"]
