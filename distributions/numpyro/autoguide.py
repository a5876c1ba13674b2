"""A NumPyro autoguide built on a flow."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers, primitives
from numpyro.distributions.transforms import Transform, biject_to
from numpyro.distributions.util import sum_rightmost
from numpyro.infer import init_to_uniform
from numpyro.infer.autoguide import AutoContinuous

from bijectors import Affine, Scan, Sequential, SinhArcsinh, TriangularLinear, unconstrain
from bijectors.arrays import is_traced
from bijectors.core.module import children_of
from bijectors.parameters import parameters
from distributions.composite.transformed import Transformed
from distributions.families import StandardNormal
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.flows import autoregressive_flow
from distributions.numpyro.distribution import FlowDistribution
from distributions.numpyro.transform import BijectorTransform
from distributions.sampling.sample import check_flow_maker, make_flow
from distributions.sampling.target import Target
from distributions.training.loop import generator
from distributions.variational.start import choose_start


def _default_flow(key: Array, features: int) -> Transformed:
    # Sinh-arcsinh learns the skew of a log scale, and unlike a spline it is smooth for NUTS.
    transformer, width = Sequential([SinhArcsinh(), Affine()]), max(32, features)
    options: dict[str, Any] = {"hidden": (width, width), "base": StandardNormal(features)}
    return autoregressive_flow(
        key, features, layers=3, transformer=transformer, fast="sample", **options
    )


class _PathDerivative(FlowDistribution):
    """A flow whose draws are scored with its parameters held fixed, as in `negative_elbo`."""

    def sample_with_intermediates(
        self, key: Any, sample_shape: Sequence[int] = ()
    ) -> tuple[Array, list[Array]]:
        return self.sample(key, sample_shape), []

    def log_prob(self, value: Any, intermediates: list[Array] | None = None) -> Array:
        return jax.lax.stop_gradient(self.dist).log_prob(value)


class _JointTransform(BijectorTransform):
    """A bijector of all the latent sites, whose log-det belongs to no site's plates.

    `NeuTraReparam` adds it to each element of the first site, inside that site's plates, masks and
    scales. Inside any of those it is therefore a factor of its own, and zero is returned.
    """

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Array | None = None) -> Array:
        log_det = super().log_abs_det_jacobian(x, y, intermediates)
        stack, local = primitives._PYRO_STACK, (numpyro.plate, handlers.mask, handlers.scale)
        whole, outside = list(stack), [each for each in stack if not isinstance(each, local)]
        if log_det.ndim or len(outside) == len(whole):
            return log_det
        stack[:] = outside
        try:
            numpyro.factor("_flow_log_det", log_det)
        finally:
            stack[:] = whole
        return jnp.zeros_like(log_det)


class AutoFlow(AutoContinuous):
    """A guide that is one flow over all of a model's latent sites, for your own `SVI`.

    Prefer `fit_posterior`, which is more accurate, knows when to stop, and checks its result.

    `SVI.init` places the flow on the posterior as `fit_variational` does, so one step size suits
    any units. Under `jit` or `vmap` it cannot, and the flow starts at `init_loc_fn` with scale 1.
    Use no weight decay: the placement is a parameter too.

    Args:
        model: A NumPyro model whose latent variables are continuous and not subsampled.
        flow: `flow(key, features)` makes a `Transformed` from `StandardNormal` onto the reals. The
            default is an inverse autoregressive flow of three sinh-arcsinh and affine layers.
        prefix: The start of the names of the guide's own sites.
        init_loc_fn: Where the search for the posterior begins.
        path_derivative: Whether to leave the score term out of the gradient. Its noise then
            vanishes as the guide nears the posterior, so one particle and `Adam(0.005)` are enough.
            It is right only for a plain ELBO, such as `Trace_ELBO`, and not for `RenyiELBO`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        flow: Callable[[Array, int], Transformed] = _default_flow,
        prefix: str = "auto",
        init_loc_fn: Callable[..., Any] = init_to_uniform,
        path_derivative: bool = False,
    ) -> None:
        check_flow_maker("AutoFlow", flow)
        self.flow, self.path_derivative = flow, path_derivative
        super().__init__(model, prefix=prefix, init_loc_fn=init_loc_fn)

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Array]:
        if self.prototype_trace is None:
            self._setup_prototype(*args, **kwargs)
        latents = self._unpack_latent(self._sample_latent())
        sites = self._replay(latents, args, kwargs) if self._bounds_move else self.prototype_trace
        result = {}
        for name, latent in latents.items():
            prior = sites[name]["fn"]
            transform = biject_to(prior.support)
            value = transform(latent)
            log_det = transform.log_abs_det_jacobian(latent, value)
            log_det = sum_rightmost(log_det, jnp.ndim(log_det) - jnp.ndim(value) + prior.event_dim)
            point = dist.Delta(value, log_density=-log_det, event_dim=prior.event_dim)
            result[name] = numpyro.sample(name, point)
        return result

    def get_flow(self, params: dict[str, Any]) -> Transformed:
        """The fitted flow, over the latent sites unconstrained and joined into one vector."""
        if self.prototype_trace is None:
            raise RuntimeError(
                "AutoFlow has not seen the model yet. Run SVI.init or SVI.run first."
            )
        return self._assemble(params[f"{self.prefix}_flow"])

    def quantiles(self, params: dict[str, Any], quantiles: Any) -> dict[str, Array]:
        """Each site's marginal quantiles along a new first axis, from 10,000 fixed draws."""
        draws = self.sample_posterior(jax.random.key(0), params, sample_shape=(10_000,))
        return {name: jnp.quantile(x, jnp.asarray(quantiles), axis=0) for name, x in draws.items()}

    def median(self, params: dict[str, Any]) -> dict[str, Array]:
        """Each site's marginal medians. Those of a simplex, say, need not lie on the simplex."""
        return self.quantiles(params, 0.5)

    def get_base_dist(self) -> dist.Distribution:
        """The standard normal that the flow transforms."""
        return dist.Normal(jnp.zeros(self.latent_dim), 1.0).to_event(1)

    def get_transform(self, params: dict[str, Any]) -> Transform:
        """The fitted flow's bijector, as a NumPyro transform."""
        return _JointTransform(self.get_flow(params).bijector, None)

    def _get_posterior(self) -> dist.Distribution:
        flow = self._assemble(numpyro.param(f"{self.prefix}_flow", self._initial_params))
        return (_PathDerivative if self.path_derivative else FlowDistribution)(flow, None)

    def _setup_prototype(self, *args: Any, **kwargs: Any) -> None:
        super()._setup_prototype(*args, **kwargs)
        with jax.ensure_compile_time_eval():  # The guide outlives any trace that it is set up in.
            flow = make_flow("AutoFlow", self.flow, jax.random.key(0), self.latent_dim)
            self._build = unconstrain(flow)[1]
        self._paces, self._arguments = _paces(flow), (args, kwargs)
        priors = [self.prototype_trace[name]["fn"] for name in self._init_locs]
        self._bounds_move = any(_may_move(prior.support) for prior in priors)

    def _initial_params(self, key: Array) -> dict[str, Any]:
        flow_key, frame_key = jax.random.split(key)
        loc, scale = self._init_latent, np.eye(self.latent_dim)
        if not is_traced(loc, key):
            normal = MultivariateNormal(loc, jnp.asarray(scale, loc.dtype))
            target = Target(self._log_joint, jax.ShapeDtypeStruct(loc.shape, loc.dtype))
            rng = generator(frame_key)
            loc, scale = choose_start(rng, normal, target).frame
        frame = (jnp.asarray(part, self._init_latent.dtype) for part in (loc, scale))
        raw = unconstrain(self.flow(flow_key, self.latent_dim))[0]
        raw = {path: value / self._paces[path] for path, value in raw.items()}
        return {"raw": raw, **dict(zip(("loc", "scale"), frame, strict=True))}

    def _assemble(self, params: dict[str, Any]) -> Transformed:
        # The frame is among the parameters only so that they alone describe the guide.
        loc, scale = jax.lax.stop_gradient((params["loc"], params["scale"]))
        flow = self._build({path: x * self._paces[path] for path, x in params["raw"].items()})
        frame = TriangularLinear(scale), Affine(shift=loc)
        return Transformed(flow.base, Sequential([flow.bijector, *frame]))

    def _log_joint(self, latent: Array) -> Array:
        with handlers.block(), handlers.seed(rng_seed=0):
            return -self._potential_fn(self._unpack_latent(latent))

    def _unpack_and_constrain(self, latent_sample: Array, params: Any) -> dict[str, Array]:
        """The sites of each vector. NumPyro's own method misses some supports that move."""
        if not self._bounds_move:
            return super()._unpack_and_constrain(latent_sample, params)

        def sites(vector: Array) -> dict[str, Array]:
            replay = handlers.substitute(self._replay, params)
            trace = replay(self._unpack_latent(vector), *self._arguments)
            return {
                name: site["value"]
                for name, site in trace.items()
                if name in self._init_locs or site["type"] == "deterministic"
            }

        *leading, size = jnp.shape(latent_sample)
        values = jax.lax.map(sites, jnp.reshape(latent_sample, (math.prod(leading), size)))
        return jax.tree.map(lambda x: x.reshape((*leading, *x.shape[1:])), values)

    def _replay(self, latents: dict[str, Array], args: Any, kwargs: Any) -> dict[str, Any]:
        """The model's trace at `latents`, in which each support has its present bounds."""

        def constrain(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or site["name"] not in latents:
                return None
            return biject_to(site["fn"].support)(latents[site["name"]])

        model = handlers.substitute(handlers.seed(self.model, 0), substitute_fn=constrain)
        with handlers.block(hide_fn=lambda site: site["type"] != "param"):
            return handlers.trace(model).get_trace(*args, **kwargs)


def _paces(flow: Transformed) -> dict[str, float]:
    """How far each parameter moves for a unit step of the optimiser.

    Adam moves all numbers about equally, and the steps along a row of a matrix add up. At the step
    sizes that suit NumPyro's Gaussian guides, an unscaled network diverges.
    """
    in_matrix = 4 / max(32, flow.event_shape[0])
    pairs = zip(parameters(flow), _unstacked_ranks(flow), strict=True)
    return {path: in_matrix if rank >= 2 else 0.3 for (path, _, _), rank in pairs}


def _unstacked_ranks(tree: Any) -> Iterator[int]:
    """How many axes each leaf has in one layer, without those that a `Scan` adds."""
    for node in jax.tree.leaves(tree, lambda node: isinstance(node, Scan)):
        if isinstance(node, Scan):
            yield from (rank - 1 for rank in _unstacked_ranks(children_of(node)))
        else:
            yield jnp.ndim(node)


def _may_move(support: dist.constraints.Constraint) -> bool:
    """Whether a support has bounds that could have been computed from latent variables."""
    return any(isinstance(leaf, Array) for leaf in jax.tree.leaves(support))
