"""`sample_posterior`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array
from jax.sharding import Mesh

from distributions.composite.transformed import Transformed
from distributions.fitting.verdict import announce
from distributions.numpyro.joint import Joint
from distributions.sampling.complaints import edge_complaints
from distributions.sampling.result import Draws
from distributions.sampling.run import working
from distributions.sampling.sample import FlowMaker, check_request, sample_vectors


def sample_posterior(
    key: Array,
    model: Callable[..., Any],
    *args: Any,
    model_kwargs: Mapping[str, Any] | None = None,
    draws: int = 4000,
    flow: FlowMaker | Transformed | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Draws:
    """Exact draws from the posterior of a NumPyro model and its log evidence, by `mcmc_sample`.

    It starts from the prior. A site whose prior is improper or vague starts near the origin of its
    unconstrained space.

    Args:
        key: A random key. The same key gives the same result.
        model: A NumPyro model with continuous latent sites and no subsampling. Any `param` sites
            keep their initial values, as they do under NUTS.
        *args: The model's arguments.
        model_kwargs: Its keyword arguments.
        draws: How many draws to return. The chains run until these are nearly independent.
        flow: As for `mcmc_sample`, over the latent sites unconstrained and joined in their order.
        mesh: Devices to share the chains between.
        progress: Whether to show a progress bar.

    Returns:
        `Draws`, whose `samples` is a dict of every latent and deterministic site.

    Warns:
        ConvergenceWarning: As `mcmc_sample` does.
    """
    label = "sample_posterior"
    check_request(label, key, draws, mesh)
    prior_key, key = jax.random.split(key)
    with working(label, progress) as show:
        joint, starts = Joint.of(label, model, args, model_kwargs).prepared(prior_key)
        target = joint.pullback()
        with joint.naming_faults(label):
            report = functools.partial(show, target)
            found = sample_vectors(label, key, target, starts, draws, flow, mesh, report)
    samples = joint.rows(joint.values)(found.samples)
    latents = {name: samples[name] for name in joint.sites}
    return dataclasses.replace(
        found,
        samples=samples,
        warnings=announce(label, [*found.warnings, *edge_complaints(latents, found.samples)]),
        _observed=functools.partial(joint.observed, found.samples),
    )
