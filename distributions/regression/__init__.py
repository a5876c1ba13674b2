"""Distributions whose parameters follow covariates."""

from distributions.regression.conditional import Conditional

__all__ = ["Conditional"]
