"""Maximum-likelihood fitting."""

from distributions.fitting.likelihood import fit
from distributions.fitting.result import ConvergenceWarning, FitResult

__all__ = ["ConvergenceWarning", "FitResult", "fit"]
