"""Ready-made neural flows."""

from distributions.flows.neural import autoregressive_flow, coupling_flow

__all__ = ["autoregressive_flow", "coupling_flow"]
