"""Maximum-likelihood fitting."""

from distributions.fitting import hyperbolic, mixture, time_series  # noqa: F401
from distributions.fitting.likelihood import fit
from distributions.fitting.result import ConvergenceWarning, FitResult

__all__ = ["ConvergenceWarning", "FitResult", "fit"]
