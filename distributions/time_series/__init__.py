"""Distributions over time series."""

from distributions.time_series.flow import TimeSeriesFlow

__all__ = ["TimeSeriesFlow"]
