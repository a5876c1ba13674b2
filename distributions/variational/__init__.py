"""Fitting a model to an unnormalised density, and checking it by importance sampling."""

from distributions.variational.fit import fit_variational
from distributions.variational.importance import importance_sample

__all__ = ["fit_variational", "importance_sample"]
