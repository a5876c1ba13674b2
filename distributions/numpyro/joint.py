"""A NumPyro model with its data, as a log-density of one unconstrained vector."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy

from distributions.structured import Layout


@dataclasses.dataclass(frozen=True, eq=False)
class Joint:
    """A model, its arguments, and the unconstrained shapes of its latent sites in their order."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    layout: Layout

    @classmethod
    def of(cls, model: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> "Joint":
        """Find the latent sites, without running or compiling the model."""
        args, kwargs = tuple(map(_as_array, args)), {k: _as_array(x) for k, x in kwargs.items()}
        shapes = {}

        def find_shapes() -> None:
            feasible = handlers.substitute(_seeded(model), substitute_fn=init_to_feasible)
            for name, site in handlers.trace(feasible).get_trace(*args, **kwargs).items():
                _check(site)
                if site["type"] == "sample" and not site["is_observed"]:
                    shape = biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
                    shapes[name] = shape

        with handlers.block():
            jax.eval_shape(find_shapes)
        if not sum(map(math.prod, shapes.values())):
            raise ValueError("fit_posterior: the model has no latent sites.")
        return cls(model, args, kwargs, Layout(shapes))

    def __call__(self, vector: Array) -> Array:
        """The log joint density, with the log-dets of the sites' constraints."""
        with handlers.block():
            latents = self.layout._named(vector)
            return -potential_energy(_seeded(self.model), self.args, self.kwargs, latents)

    def sites(self, vector: Array) -> dict[str, Array]:
        """The latent and deterministic sites. The model is run, as a support may be latent."""
        with handlers.block():
            latents = self.layout._named(vector)
            return constrain_fn(_seeded(self.model), self.args, self.kwargs, latents, True)

    def trace(self, vector: Array) -> tuple[dict[str, Array], dict[str, Any]]:
        """Each sample site's log-density, element by element, and the model's trace."""
        values = {name: x for name, x in self.sites(vector).items() if name in self.layout.names}
        with handlers.block():
            return compute_log_probs(_seeded(self.model), self.args, self.kwargs, values, False)

    def broken_sites(self, vector: Array) -> list[str]:
        """The sites whose log-density is not finite."""
        log_probs = jax.jit(lambda vector: self.trace(vector)[0])(vector)
        return [name for name, x in log_probs.items() if not np.isfinite(x).all()]


def _as_array(argument: Any) -> Any:
    """A column of a table as an array, since JAX refuses those. Anything else stays as it is."""
    is_column = hasattr(argument, "to_numpy") and len(getattr(argument, "shape", ())) == 1
    return argument.to_numpy() if is_column else argument


def _seeded(model: Callable[..., Any]) -> Callable[..., Any]:
    return handlers.seed(model, rng_seed=0)  # Every random site is given its value.


def _check(site: dict[str, Any]) -> None:
    name = site["name"]
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise ValueError(
            f"fit_posterior: the plate {name!r} is subsampled, but a checked fit needs all the "
            "data. Remove subsample_size, or use AutoFlow with SVI."
        )
    if site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete:
        raise ValueError(
            f"fit_posterior: the latent site {name!r} is discrete. Pass its obs=, or sum it out, "
            "as MixtureSameFamily does."
        )
