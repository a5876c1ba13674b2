"""The flow that `fit_posterior` fits by default, and its start.

A coupling flow can take any shape, but computes about a hundred numbers for each coordinate of each
draw. In a large posterior a few coordinates, such as the groups' scales, cause most of what is not
normal. There the sampler's flow comes nearly as close in a quarter of the time.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import optax
from jax import Array

from bijectors import Affine, RationalQuadraticSpline, Sequential
from distributions.composite.independent import Independent
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families import Normal, StandardNormal
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.fitting.placement import find_placement
from distributions.flows import coupling_flow
from distributions.numerics.threads import one_blas_thread
from distributions.sampling.whitening import RANK, normal_flow
from distributions.variational.covering import has_several_modes
from distributions.variational.cycles import TrainingRequest
from distributions.variational.start import Start

_MOST_COUPLED = 32
_DRAFT_DRAWS, _RATE = 2048, 0.01


def default_start(
    key: Array,
    rng: np.random.Generator,
    log_density: Callable[[Array], Array],
    prior: np.ndarray,
    request: TrainingRequest,
) -> tuple[Start, TrainingRequest]:
    """The default flow on the posterior, given draws of its prior, and how to train that flow."""
    size = prior.shape[1]
    if size <= _MOST_COUPLED:
        return request.start(rng, _coupling(key, size), log_density, prior=prior), request
    start = request.start(rng, _normal(size), log_density, prior=prior)
    if has_several_modes(start.search):
        flow, scale = _coupling(key, size), start.frame.scale
        frame = start.frame._replace(scale=scale if scale.ndim == 2 else np.diag(scale))
        return start._replace(model=flow, frame=frame, placement=find_placement(flow)), request

    with one_blas_thread():
        points = start.frame.push(rng.standard_normal((_DRAFT_DRAWS, size)))
        scores = start.search.target(points)[1]
        usable = np.isfinite(scores).all(axis=1)
        draft = normal_flow(rng, points[usable], scores[usable], start.search.target.dtype)
    flow = Transformed(StandardNormal(size), draft.bijector)
    paces = {f"bijector.{path}": np.float32(pace) for path, pace in draft.paces.items()}
    optimizer = optax.chain(
        optax.clip_by_global_norm(10.0),
        optax.adam(_RATE),
        optax.stateless(lambda steps, _: {path: paces[path] * x for path, x in steps.items()}),
    )
    placement = find_placement(flow)
    start = start._replace(
        model=placement.reset(flow), frame=placement.read(flow), placement=placement
    )
    return start, dataclasses.replace(request, optimizer=optimizer)


def _coupling(key: Array, size: int) -> Transformed:
    # A spline cannot reach past its bounds, and in a hierarchical model one site scales others.
    transformer = Sequential([RationalQuadraticSpline.identity(), Affine()])
    return coupling_flow(key, size, layers=4, transformer=transformer, base=StandardNormal(size))


def _normal(size: int) -> Distribution:
    """One with correlations, unless there are more than the flow could keep."""
    if size <= RANK:
        return MultivariateNormal(np.zeros(size), np.eye(size))
    return Independent(Normal(np.zeros(size), np.ones(size)))
