"""`fit_posterior`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from bijectors.core.arguments import check_key, check_size
from distributions.distribution import as_shape
from distributions.numpyro.joint import Joint
from distributions.sampling.result import as_arviz
from distributions.sampling.sample import FlowMaker, make_flow
from distributions.training.loop import generator
from distributions.variational.cycles import TrainingRequest
from distributions.variational.defaults import default_start
from distributions.variational.fit import fit_from
from distributions.variational.importance import ImportanceResult
from distributions.variational.result import VariationalResult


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
        good. NUTS seldom passes between modes even there: use `sample_posterior` for those. It
        needs no arguments; any that are given replace those of the fit.
        """
        joint = self._joint
        if args or kwargs:
            joint = joint.given(args, kwargs)
        noise = dist.Normal(jnp.zeros(joint.size), 1.0).to_event(1)
        latent = numpyro.sample("flow_latent", noise.mask(False))
        vector, log_det = self.model.bijector.forward_and_log_det(latent, event_ndims=1)
        numpyro.factor("flow_log_density", joint(vector) + log_det)
        for name, value in joint.values(vector).items():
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
        check_size("to_arviz", "draws", draws)
        vectors = self.model.sample(jax.random.key(0) if key is None else key, draws)
        observed = self._joint.observed(vectors, log_likelihood)
        return as_arviz({"posterior": self._sites(vectors)} | observed, 1)

    @property
    def _joint(self) -> Joint:
        assert isinstance(self._log_density, Joint)
        return self._log_density

    @functools.cached_property
    def _sites_of_rows(self) -> Callable[[Array], dict[str, Array]]:
        return self._joint.rows(self._joint.values)

    def _sites(self, vectors: Array) -> dict[str, Array]:
        *leading, size = vectors.shape
        sites = self._sites_of_rows(vectors.reshape(math.prod(leading), size))
        return jax.tree.map(lambda x: x.reshape((*leading, *x.shape[1:])), sites)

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

    The search for modes also starts from draws of the prior.

    Args:
        key: A random key. The same key gives the same result.
        model: A NumPyro model with continuous latent sites and no subsampling. Any `param` sites
            keep their initial values, as they do under NUTS.
        *args: The model's arguments.
        model_kwargs: Its keyword arguments.
        flow: `flow(key, features)` makes a `Transformed` from `StandardNormal` onto the reals. The
            default is a `coupling_flow` of four layers, each a spline and then an `Affine`. With
            one mode and over 32 numbers it is the cheaper flow that `sample_posterior` uses.
        steps: The most steps to take; 10,000 by default.
        restarts: How many points the search for modes starts from; 64 by default.
        progress: Whether to show a progress bar.

    Returns:
        The result of `fit_variational`, with `sample`, `latent_model` and `to_arviz`.

    Warns:
        ConvergenceWarning: If the fit is unfinished or doubtful, or misses a mode.
    """
    label = "fit_posterior"
    check_key(label, key)
    request = TrainingRequest(label, steps, progress=progress, restarts=restarts)
    flow_key, fit_key = jax.random.split(key)
    joint, prior = Joint.of(label, model, args, model_kwargs).prepared(jax.random.fold_in(key, 2))
    rng = generator(fit_key)
    with joint.naming_faults(label):
        if flow is None:
            start, request = default_start(flow_key, rng, joint, prior, request)
        else:
            guide = make_flow(label, flow, flow_key, joint.size)
            start = request.start(rng, guide, joint, prior=prior)
        return PosteriorResult(**vars(fit_from(fit_key, rng, start, request, joint)))
