"""Ready-made neural flows."""

from distributions.flows.continuous import continuous_flow
from distributions.flows.neural import autoregressive_flow, coupling_flow
from distributions.flows.time_series import TimeSeriesFlow

__all__ = ["TimeSeriesFlow", "autoregressive_flow", "continuous_flow", "coupling_flow"]
