"""`fit_posterior`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from bijectors import Affine, RationalQuadraticSpline, Sequential
from bijectors.constraints.base import is_real
from bijectors.core.arguments import check_key, check_size
from distributions.composite.transformed import Transformed
from distributions.distribution import as_shape
from distributions.families import StandardNormal
from distributions.flows import coupling_flow
from distributions.numpyro.joint import Joint
from distributions.variational.cycles import TrainingRequest
from distributions.variational.fit import fit_and_warn
from distributions.variational.importance import ImportanceResult
from distributions.variational.result import VariationalResult
from distributions.variational.start import BadStartError

FlowMaker = Callable[[Array, int], Transformed]


@dataclasses.dataclass(frozen=True, eq=False)
class PosteriorResult(VariationalResult):
    """What `fit_posterior` returns: the result of `fit_variational`, in terms of the sites.

    `model` is the flow over the latent sites, unconstrained and joined in the model's order.
    """

    def sample(self, key: Array, n: int | Sequence[int] = ()) -> dict[str, Array]:
        """Independent draws of every latent and deterministic site."""
        return self._sites(self.model.sample(key, as_shape(n, "n")))

    def importance(self, key: Array, draws: int = 10_000) -> ImportanceResult:
        """The log evidence, and weighted draws whose `resample` gives a dict of sites."""
        result = super().importance(key, draws)
        return dataclasses.replace(result, samples=self._sites(result.samples))

    def latent_model(self, *args: Any, **kwargs: Any) -> None:
        """A NumPyro model for NUTS in the flow's latent space, which records the original sites.

        Its posterior is exact however poor the flow is, and near a standard normal if the flow is
        good. It needs no arguments; any that are given replace those of the fit.
        """
        joint = self._joint
        if args or kwargs:
            joint = dataclasses.replace(joint, args=args, kwargs=kwargs)
        noise = dist.Normal(jnp.zeros(joint.layout.size), 1.0).to_event(1)
        latent = numpyro.sample("flow_latent", noise.mask(False))
        vector, log_det = self.model.bijector.forward_and_log_det(latent, event_ndims=1)
        numpyro.factor("flow_log_density", joint(vector) + log_det)
        for name, value in joint.sites(vector).items():
            numpyro.deterministic(name, value)

    def to_arviz(
        self, key: Array | None = None, draws: int = 4000, *, log_likelihood: bool = False
    ) -> Any:
        """One chain of independent draws and the observed data, as ArviZ's own type.

        Args:
            key: A random key. By default the draws are the same each time.
            draws: How many draws to make.
            log_likelihood: Whether to add each observation's log-likelihood, for `arviz.loo`.
        """
        import arviz

        check_size("to_arviz", "draws", draws)
        vectors = self.model.sample(jax.random.key(0) if key is None else key, (1, draws))

        def observed(vector: Array) -> tuple[dict[str, Array], dict[str, Array]]:
            log_probs, sites = self._joint.trace(vector)
            names = [name for name in log_probs if sites[name]["is_observed"]]
            names = [name for name in names if not sites[name]["infer"].get("is_auxiliary")]
            return {n: sites[n]["value"] for n in names}, {n: log_probs[n] for n in names}

        groups = {"posterior": self._sites(vectors)}
        groups["observed_data"] = jax.jit(lambda x: observed(x[0, 0])[0])(vectors)
        if log_likelihood:
            groups["log_likelihood"] = jax.jit(jax.vmap(jax.vmap(lambda x: observed(x)[1])))(
                vectors
            )
        groups = {name: jax.tree.map(np.asarray, group) for name, group in groups.items() if group}
        is_old = arviz.__version__.startswith("0.")
        from_dict: Any = arviz.from_dict  # Its arguments changed in ArviZ 1.
        return from_dict(**groups) if is_old else from_dict(groups)

    @property
    def _joint(self) -> Joint:
        assert isinstance(self._log_density, Joint)
        return self._log_density

    @functools.cached_property
    def _sites_of_rows(self) -> Callable[[Array], dict[str, Array]]:
        return jax.jit(jax.vmap(self._joint.sites))

    def _sites(self, vectors: Array) -> dict[str, Array]:
        *leading, size = vectors.shape
        sites = self._sites_of_rows(vectors.reshape(math.prod(leading), size))
        return {name: x.reshape((*leading, *x.shape[1:])) for name, x in sites.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def fit_posterior(
    key: Array,
    model: Callable[..., Any],
    *args: Any,
    model_kwargs: Mapping[str, Any] | None = None,
    flow: FlowMaker | None = None,
    steps: int | None = None,
    restarts: int | None = None,
    progress: bool = True,
) -> PosteriorResult:
    """Fit a flow to the posterior of a NumPyro model, and check it, as `fit_variational` does.

    Args:
        key: A random key. The same key gives the same result.
        model: A NumPyro model with continuous latent sites and no subsampling. Any `param` sites
            keep their initial values, as they do under NUTS.
        *args: The model's arguments.
        model_kwargs: Its keyword arguments.
        flow: `flow(key, features)` makes a `Transformed` from `StandardNormal` onto the reals. The
            default is a `coupling_flow` of four layers, each a spline and then an `Affine`.
        steps: The most steps to take; 10,000 by default.
        restarts: How many points the search for modes starts from; 64 by default.
        progress: Whether to show a progress bar.

    Returns:
        The result of `fit_variational`, with `sample`, `latent_model` and `to_arviz`.

    Warns:
        ConvergenceWarning: If the fit is unfinished or doubtful, or misses a mode.
    """
    check_key("fit_posterior", key)
    if not callable(model):
        raise TypeError(f"fit_posterior: model must be a function, got {type(model).__name__}.")
    request = TrainingRequest("fit_posterior", steps, progress=progress)
    joint = Joint.of(model, args, dict(model_kwargs or {}))
    flow_key, fit_key = jax.random.split(key)
    guide = make_flow("fit_posterior", flow or _default_flow, flow_key, joint.layout.size)
    try:
        result = fit_and_warn(fit_key, guide, joint, request, (), restarts)
    except BadStartError as error:
        sites = joint.broken_sites(jnp.asarray(error.event))
        what = f"log-density of the sites {sites}" if sites else "model's gradient"
        raise ValueError(
            f"fit_posterior: the {what} is not finite at the start. Check the data for NaN and "
            "for values outside a site's support, and that each prior keeps its parameter valid."
        ) from None
    return PosteriorResult(**vars(result))


def _default_flow(key: Array, features: int) -> Transformed:
    # A spline cannot reach past its bounds, and in a hierarchical model one site scales others.
    transformer = Sequential([RationalQuadraticSpline.identity(), Affine()])
    return coupling_flow(key, features, layers=4, transformer=transformer)


