"""Densities over tables."""

from distributions.table.density import TableDensity
from distributions.table.fitting import fit_density

__all__ = ["TableDensity", "fit_density"]
