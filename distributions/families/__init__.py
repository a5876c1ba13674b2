"""Distributions with a name and a formula."""

from distributions.families.normal import Normal, StandardNormal

__all__ = ["Normal", "StandardNormal"]
