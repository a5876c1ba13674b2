"""Exact draws from an unnormalised density, by Markov chains and a flow that learns from them."""

from distributions.sampling.result import Draws
from distributions.sampling.sample import mcmc_sample

__all__ = ["Draws", "mcmc_sample"]
