"""Ready-made neural flows."""

from distributions.flows.continuous import continuous_flow
from distributions.flows.images import image_flow
from distributions.flows.neural import autoregressive_flow, coupling_flow

__all__ = ["autoregressive_flow", "continuous_flow", "coupling_flow", "image_flow"]
