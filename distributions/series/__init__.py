"""A flow over time series, and how it is fitted."""

from distributions.series.flow import TimeSeriesFlow

__all__ = ["TimeSeriesFlow"]
