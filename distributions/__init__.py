"""Distributions and normalizing flows for JAX, with fitting and saving."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from distributions import plot, testing
from distributions.composite import CDF, Independent, Mixture, Transformed, Truncated
from distributions.distribution import Distribution
from distributions.divergence import kl_divergence
from distributions.families import (
    Beta,
    Cauchy,
    Dirichlet,
    Exponential,
    Gamma,
    GeneralizedExtremeValue,
    GeneralizedPareto,
    Gumbel,
    JohnsonSU,
    Laplace,
    Logistic,
    LogNormal,
    MultivariateNormal,
    Normal,
    SinhArcsinhNormal,
    StandardNormal,
    StudentT,
    Uniform,
    VonMises,
    Weibull,
    WrappedNormal,
)
from distributions.fitting import Censored, ConvergenceWarning, FitResult, calibration, fit
from distributions.flows import autoregressive_flow, continuous_flow, coupling_flow, image_flow
from distributions.levels import density_level
from distributions.regression import Conditional
from distributions.sampling import Draws, mcmc_sample
from distributions.saving import load, save
from distributions.series import TimeSeriesFlow
from distributions.structured import Layout, Structured
from distributions.table import Prediction, TableDensity, fit_density
from distributions.variational import fit_variational, importance_sample

__all__ = [
    "CDF",
    "Beta",
    "Cauchy",
    "Censored",
    "Conditional",
    "ConvergenceWarning",
    "Dirichlet",
    "Distribution",
    "Draws",
    "Exponential",
    "FitResult",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Gumbel",
    "Independent",
    "JohnsonSU",
    "Laplace",
    "Layout",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "Normal",
    "Prediction",
    "SinhArcsinhNormal",
    "StandardNormal",
    "Structured",
    "StudentT",
    "TableDensity",
    "TimeSeriesFlow",
    "Transformed",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "WrappedNormal",
    "autoregressive_flow",
    "calibration",
    "continuous_flow",
    "coupling_flow",
    "density_level",
    "fit",
    "fit_density",
    "fit_variational",
    "image_flow",
    "importance_sample",
    "kl_divergence",
    "load",
    "mcmc_sample",
    "plot",
    "save",
    "testing",
]


def __getattr__(name: str) -> _ModuleType:
    if name in ("numpyro", "sklearn"):  # They import extras, so they wait until they are used.
        return _importlib.import_module(f"distributions.{name}")
    raise AttributeError(f"module 'distributions' has no attribute {name!r}")
