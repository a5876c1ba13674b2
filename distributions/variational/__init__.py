"""Fitting a model to an unnormalised density."""

from distributions.variational.fit import fit_variational

__all__ = ["fit_variational"]
