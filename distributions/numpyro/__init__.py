"""Distributions, bijectors and flows inside NumPyro models. It needs the `numpyro` extra."""

from distributions.numpyro.autoguide import AutoFlow
from distributions.numpyro.distribution import to_distribution
from distributions.numpyro.transform import to_transform

__all__ = ["AutoFlow", "to_distribution", "to_transform"]
