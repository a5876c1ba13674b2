"""Maximum-likelihood fitting."""

from distributions.fitting import hyperbolic, mixture, time_series  # noqa: F401
from distributions.fitting.likelihood import fit
from distributions.fitting.result import FitResult
from distributions.training.loop import ConvergenceWarning

__all__ = ["ConvergenceWarning", "FitResult", "fit"]
