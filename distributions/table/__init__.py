"""Densities over tables."""

from distributions.table import calibration as _calibration  # noqa: F401
from distributions.table.density import TableDensity
from distributions.table.fitting import fit_density
from distributions.table.prediction import Prediction

__all__ = ["Prediction", "TableDensity", "fit_density"]
