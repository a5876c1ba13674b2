"""`mcmc_sample`."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from scipy import special

from bijectors import Bijector, Reshape, Sequential, biject_to
from bijectors.arrays import compute_dtype
from bijectors.constraints.base import is_real
from bijectors.core.arguments import check_key, check_size
from distributions.composite.transformed import Transformed
from distributions.distribution import Distribution
from distributions.families import StandardNormal
from distributions.fitting.verdict import announce
from distributions.sampling.chains import CHAINS
from distributions.sampling.complaints import edge_complaints, rounding_complaints
from distributions.sampling.result import Draws
from distributions.sampling.run import START_DRAWS, Report, run_chains, working
from distributions.sampling.target import BadStartError, OnVectors, Pullback, Target, check_model
from distributions.structured import Structured
from distributions.training.devices import Devices
from distributions.training.loop import generator

FlowMaker = Callable[[Array, int], Transformed]
_CHECKED = 2048  # Draws at which the target is computed again in float64.


def mcmc_sample(
    key: Array,
    start: Distribution | Structured,
    log_density: Callable[[Any], Array],
    *,
    draws: int = 4000,
    flow: FlowMaker | Transformed | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Draws:
    """Exact draws from an unnormalised density, and its log evidence.

    Chains are tempered from `start` to the target, and restarts search it for modes. A flow learns
    from the chains, which take Hamiltonian steps in its latent space and jump by its proposals. The
    kept draws come after the flow is frozen, so a poor flow costs time and causes no bias.

    Args:
        key: A random key. The same key gives the same result.
        start: A distribution that is broader than the target, such as the prior. It gives the
            event's shape, dtype and support, and where to look for modes.
        log_density: Maps one event to its log-density, up to a constant. The event of a
            `Structured` is a dict. JAX must be able to differentiate and vectorise it.
        draws: How many draws to return. The chains run until these are nearly independent.
        flow: A `Transformed` from `StandardNormal` onto the unconstrained vectors, or
            `flow(key, features)` to make one. The default is built for the target.
        mesh: Devices to share the chains between.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: If `log_density` is not finite anywhere near `start`, or has no finite integral.

    Warns:
        ConvergenceWarning: If the draws are not worth their number, many trajectories diverge,
            `log_density` is NaN close to the draws, or the dtype is too coarse.

    Examples:
        >>> from distributions import Normal
        >>> def log_density(x):
        ...     return jax.numpy.logaddexp(-((x - 20) ** 2) / 2, -((x + 20) ** 2) / 2)
        >>> key, start = jax.random.key(0), Normal(0.0, 30.0)
        >>> found = mcmc_sample(key, start, log_density, progress=False)  # doctest: +SKIP
        >>> round(found.log_evidence, 2)  # doctest: +SKIP
        1.61
    """
    label = "mcmc_sample"
    check_request(label, key, draws, mesh)
    check_model(label, start, "start")
    layout = start.layout if isinstance(start, Structured) else None
    inner = start.distribution if isinstance(start, Structured) else start
    event = jax.ShapeDtypeStruct(inner.event_shape, compute_dtype(inner.dtype))
    onto = Sequential([]) if is_real(inner.support) else biject_to(inner.support)
    with working(label, progress) as show:
        density = log_density if layout is None else OnVectors(layout, log_density)
        target = Pullback(Target(density, event), onto)
        start_key, key = jax.random.split(key)
        starts = jax.jit(lambda key: onto.inverse(inner.sample(key, START_DRAWS)))(start_key)
        starts = np.asarray(starts, float).reshape(START_DRAWS, -1)
        try:
            found = sample_vectors(
                label, key, target, starts, draws, flow, mesh, functools.partial(show, target)
            )
        except BadStartError as error:
            cure = "" if error.event is None else " Give start the target's support."
            raise ValueError(f"{label}: {error}{cure}") from None

    def constrain(points: Array) -> Any:
        events = onto.forward(points.reshape(draws, *target.shape))
        return events if layout is None else layout.constrain(events)

    samples, learned = jax.jit(constrain)(found.samples), found.flow
    ending: list[Bijector] = [Reshape(learned.event_shape, target.shape)] * (len(target.shape) != 1)
    ending += [] if is_real(inner.support) else [onto]
    learned = Transformed(learned, Sequential(ending)) if ending else learned
    learned = learned if layout is None else Structured(learned, layout)
    warnings = announce(label, [*found.warnings, *edge_complaints(samples, found.samples)])
    return dataclasses.replace(found, samples=samples, flow=learned, warnings=warnings)


def check_request(label: str, key: Array, draws: int, mesh: Mesh | None) -> None:
    """Raise unless the arguments that both samplers take are valid."""
    check_key(label, key)
    check_size(label, "draws", draws)
    if mesh is not None and not isinstance(mesh, Mesh):
        raise TypeError(f"{label}: mesh must be a jax.sharding.Mesh, got {type(mesh).__name__}.")
    if mesh is not None and mesh.size > CHAINS:
        raise ValueError(f"{label}: {CHAINS} chains cannot be shared between {mesh.size} devices.")


def sample_vectors(
    label: str,
    key: Array,
    target: Pullback,
    starts: np.ndarray,
    draws: int,
    flow: FlowMaker | Transformed | None,
    mesh: Mesh | None,
    report: Report,
) -> Draws:
    """The result in terms of unconstrained vectors, with its warnings not yet issued."""
    bijector = None
    if flow is not None:
        maker = (lambda *_: flow) if isinstance(flow, Distribution) else flow
        bijector = make_flow(label, maker, key, starts.shape[1]).bijector
        bijector = jax.tree.map(lambda x: np.asarray(x, target.dtype), bijector)
    rng = generator(key)
    run = run_chains(rng, target, starts, draws, report, flow=bijector, devices=Devices(mesh))
    some = run.draws.points[:: -(-draws // _CHECKED)]
    errors = target.rounding_errors(some)
    points, learned = run.draws.points, run.proposal.distribution(target.dtype)
    if run.warp is not None:
        points, learned = np.asarray(run.warp.forward(points)), Transformed(learned, run.warp)
    return Draws(
        samples=points,
        log_evidence=run.draws.log_evidence + float(special.logsumexp(errors, b=1 / len(some))),
        log_evidence_error=math.hypot(
            run.draws.log_evidence_error, errors.std() / len(some) ** 0.5
        ),
        ess=float(run.draws.ess.min()),
        r_hat=float(run.draws.r_hat.max()),
        divergences=run.draws.divergences,
        evaluations=target.evaluations,
        flow=learned,
        warnings=(*rounding_complaints(target, run.draws, some, errors), *run.complaints),
    )


def check_flow_maker(caller: str, flow: Any) -> None:
    """Raise unless `flow` can be called to make one."""
    if not callable(flow):
        raise TypeError(
            f"{caller}: flow must be a function of a key and a number of features, such as "
            f"functools.partial(coupling_flow, layers=3), got {type(flow).__name__}."
        )


def make_flow(caller: str, maker: FlowMaker, key: Array, features: int) -> Transformed:
    """`maker(key, features)`, checked to be a flow whose latent space NUTS can explore."""
    check_flow_maker(caller, maker)
    flow = maker(key, features)
    if not (
        isinstance(flow, Transformed)
        and isinstance(flow.base, StandardNormal)
        and (flow.batch_shape, flow.event_shape) == ((), (features,))
        and flow.condition_shape is None
        and is_real(flow.support)
    ):
        raise ValueError(
            f"{caller}: flow must return an unconditional Transformed from StandardNormal "
            f"onto real vectors of length {features}, got {flow!r}."
        )
    return flow
