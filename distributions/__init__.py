"""Distributions and normalizing flows for JAX, with fitting and saving."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from distributions import plot
from distributions.distribution import Distribution
from distributions.families import (
    Exponential,
    Laplace,
    Logistic,
    Normal,
    SinhArcsinhNormal,
    StandardNormal,
    StudentT,
    Uniform,
)
from distributions.fitting import ConvergenceWarning, FitResult, fit
from distributions.flows import autoregressive_flow, coupling_flow
from distributions.independent import Independent
from distributions.mixture import Mixture
from distributions.multivariate_normal import MultivariateNormal
from distributions.saving import load, save
from distributions.table import TableDensity, fit_density
from distributions.time_series import TimeSeriesFlow
from distributions.transformed import Transformed
from distributions.variational import fit_variational
from distributions.wrapped_normal import WrappedNormal

__all__ = [
    "ConvergenceWarning",
    "Distribution",
    "Exponential",
    "FitResult",
    "Independent",
    "Laplace",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "Normal",
    "SinhArcsinhNormal",
    "StandardNormal",
    "StudentT",
    "TableDensity",
    "TimeSeriesFlow",
    "Transformed",
    "Uniform",
    "WrappedNormal",
    "autoregressive_flow",
    "coupling_flow",
    "fit",
    "fit_density",
    "fit_variational",
    "load",
    "plot",
    "save",
]


def __getattr__(name: str) -> _ModuleType:
    if name == "numpyro":  # It imports NumPyro, which is an extra, so it waits until it is used.
        return _importlib.import_module("distributions.numpyro")
    raise AttributeError(f"module 'distributions' has no attribute {name!r}")
