"""Bijectors over time series."""

from bijectors.recurrent.recurrent import Recurrent

__all__ = ["Recurrent"]
