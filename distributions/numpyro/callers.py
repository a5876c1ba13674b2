"""Two places where a guide has to know which part of NumPyro is using it.

NumPyro passes a guide neither its loss nor its reparameteriser, so they are read from the call
stack. If neither is found there, the guide does what is right for any other use.
"""

import inspect
from typing import Any

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro import handlers, primitives
from numpyro.infer.elbo import (
    ELBO,
    Trace_ELBO,
    TraceEnum_ELBO,
    TraceGraph_ELBO,
    TraceMeanField_ELBO,
)
from numpyro.infer.reparam import NeuTraReparam

from distributions.numpyro.transform import BijectorTransform

_PLAIN = Trace_ELBO, TraceMeanField_ELBO, TraceGraph_ELBO, TraceEnum_ELBO


def under_plain_elbo() -> bool:
    """Whether the loss that is calling the guide is the mean of `log p - log q`, and no other."""
    frame, losses = inspect.currentframe(), []
    while frame := frame and frame.f_back:
        # Reading the locals of other frames would keep their tracers alive.
        owner = frame.f_code.co_name.startswith("loss") and frame.f_locals.get("self")
        if isinstance(owner, ELBO):
            losses.append((owner, frame.f_globals.get("__name__")))
    # A user's subclass may combine the plain loss's particles in any way.
    plain = (isinstance(owner, _PLAIN) and module == ELBO.__module__ for owner, module in losses)
    return bool(losses) and all(plain)


class GuideTransform(BijectorTransform):
    """A guide's bijector, whose log-det counts once under `NeuTraReparam`.

    NumPyro adds the log-det to the log-density of each element of the first latent site, inside
    that site's plates, masks and scales. So it is given zero, and the log-det gets its own factor.
    """

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Array | None = None) -> Array:
        log_det = super().log_abs_det_jacobian(x, y, intermediates)
        frame = inspect.currentframe()
        caller = frame.f_back.f_locals.get("self") if frame and frame.f_back else None
        if not isinstance(caller, NeuTraReparam):
            return log_det
        stack = primitives._PYRO_STACK
        whole, local = list(stack), (numpyro.plate, handlers.mask, handlers.scale)
        stack[:] = [handler for handler in whole if not isinstance(handler, local)]
        try:
            numpyro.factor(f"_{caller.guide.prefix}_log_det", log_det)
        finally:
            stack[:] = whole
        return jnp.zeros_like(log_det)
