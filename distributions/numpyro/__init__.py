"""Distributions, bijectors and flows inside NumPyro models. It needs the `numpyro` extra."""

from distributions.numpyro.autoguide import AutoFlow
from distributions.numpyro.distribution import to_distribution
from distributions.numpyro.foreign import from_numpyro
from distributions.numpyro.posterior import fit_posterior
from distributions.numpyro.sample import sample_posterior
from distributions.numpyro.transform import to_transform

__all__ = [
    "AutoFlow",
    "fit_posterior",
    "from_numpyro",
    "sample_posterior",
    "to_distribution",
    "to_transform",
]
