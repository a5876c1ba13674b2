"""Maximum-likelihood fitting."""

from distributions.data.censored import Censored
from distributions.fitting.calibration import calibration
from distributions.fitting.fit import fit
from distributions.fitting.result import FitResult
from distributions.fitting.verdict import ConvergenceWarning

__all__ = ["Censored", "ConvergenceWarning", "FitResult", "calibration", "fit"]
