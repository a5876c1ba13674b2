"""A NumPyro model with its data, as a log-density of one unconstrained vector."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import init_to_feasible, init_to_uniform
from numpyro.infer.util import compute_log_probs, constrain_fn, potential_energy

from bijectors import Sequential, StickBreaking
from bijectors.arrays import Shape
from distributions.fitting.frame import Frame
from distributions.numerics.compiling import quick_jit
from distributions.numpyro.widening import InFloat64
from distributions.sampling.climb import climb
from distributions.sampling.result import Groups
from distributions.sampling.run import START_DRAWS
from distributions.sampling.target import BadStartError, Named, Pullback, Target

_VAGUE = 35.0  # A log or a logit beyond this comes from a prior that means to say nothing.
_AT_ONCE = 256  # Draws, which bounds the memory that a model of much data needs.


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """How a latent site is laid out in the vector.

    Attributes:
        shape: That of its unconstrained value.
        free: Which of those numbers are latent, if `obs_mask` has observed some.
        centre: For an angle, the point opposite the cut in its circle. With NaN it is not cut.
        simplex: Whether it is one. NumPyro's own map loses a last share below the dtype's epsilon.
    """

    shape: Shape
    free: np.ndarray | None = None
    centre: np.ndarray | None = None
    simplex: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.free is None else int(self.free.sum())

    def filled(self, numbers: Array) -> Array:
        """The unconstrained value, from the site's part of the vector."""
        if self.free is None:
            return numbers.reshape(self.shape)
        return jnp.zeros(self.shape, numbers.dtype).at[np.nonzero(self.free)].set(numbers)

    def numbers(self, value: Any) -> Any:
        """The inverse of `filled`."""
        return value.ravel() if self.free is None else value[self.free]

    def constrained(self, value: Array) -> tuple[Array, Array]:
        """The angle or the shares of an unconstrained value, and the log-det."""
        if self.simplex:
            shares, log_det = StickBreaking().forward_and_log_det(value)
            return shares, (log_det if self.free is None else log_det * self.free[..., 0]).sum()
        assert self.centre is not None
        if np.isnan(self.centre).all():
            return _wrapped(value), jnp.zeros(())
        log_det = math.log(2 * math.pi) - jax.nn.softplus(value) - jax.nn.softplus(-value)
        return _wrapped(self.centre + math.pi * jnp.tanh(value / 2)), self.numbers(log_det).sum()


@dataclasses.dataclass(frozen=True, eq=False)
class Joint(Named):
    """A model, its arguments, and its latent sites in their order."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    sites: dict[str, Site]

    @classmethod
    def of(cls, label: str, model: Any, args: tuple[Any, ...], kwargs: Any) -> "Joint":
        """Find the latent sites. `label` names the caller in errors."""
        if not callable(model):
            raise TypeError(f"{label}: model must be a function, got {type(model).__name__}.")
        joint = cls(model, (), {}, {}).given(args, kwargs or {})
        sites, masked = {}, {}

        def find_shapes() -> None:
            trace = joint._trace(init_to_feasible)
            for name, site in trace.items():
                _check(label, site)
                if site["type"] == "sample" and not site["is_observed"]:
                    shape = biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
                    centre = np.full(shape, np.nan) if _base(site) is constraints.circular else None
                    sites[name] = Site(shape, None, centre, _base(site) is constraints.simplex)
                    whole = name.removesuffix("_unobserved")
                    if whole != name and {whole, f"{whole}_observed"} <= trace.keys():
                        masked[name] = whole

        jax.eval_shape(find_shapes)
        for name, whole in masked.items():
            free = joint._unobserved(name, whole, sites[name].shape)
            sites[name] = dataclasses.replace(sites[name], free=free)
        if not sum(site.size for site in sites.values()):
            raise ValueError(f"{label}: the model has no latent sites.")
        return dataclasses.replace(joint, sites=sites)

    @property
    def size(self) -> int:
        """The length of the vector."""
        return sum(self.sizes().values())

    def given(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> "Joint":
        """The same model with other arguments."""
        kwargs = {name: _as_array(x) for name, x in kwargs.items()}
        return dataclasses.replace(self, args=tuple(map(_as_array, args)), kwargs=kwargs)

    def sizes(self) -> dict[str, int]:
        return {name: site.size for name, site in self.sites.items()}

    def __call__(self, vector: Array) -> Array:
        model, latents, _, log_det = self._at(vector)
        with handlers.block():
            return log_det - potential_energy(model, self.args, self.kwargs, latents)

    def latents(self, vector: Any) -> dict[str, Array]:
        return {name: x for name, x in self.values(vector).items() if name in self.sites}

    def values(self, vector: Array) -> dict[str, Any]:
        """The latent and deterministic sites. The model is run, as a support may be latent."""
        model, latents, own, _ = self._at(vector)
        with handlers.block():
            return constrain_fn(model, self.args, self.kwargs, latents, True) | own

    def rows(self, function: Callable[[Array], Any]) -> Callable[[Array], Any]:
        """`function` of one vector, compiled for many."""
        return jax.jit(lambda vectors: jax.lax.map(function, vectors, batch_size=_AT_ONCE))

    def observed(self, vectors: Array, log_likelihood: bool) -> Groups:
        """ArviZ's groups for the observed sites. As in NumPyro, a likelihood is never scaled."""

        def sites(vector: Array) -> dict[str, Any]:
            model = handlers.substitute(self._seeded, self.latents(vector))
            with handlers.block():
                trace = handlers.trace(model).get_trace(*self.args, **self.kwargs)
            samples = ((name, site) for name, site in trace.items() if site["type"] == "sample")
            return {
                k: s for k, s in samples if s["is_observed"] and not s["infer"].get("is_auxiliary")
            }

        def data(vector: Array) -> dict[str, Array]:
            return {name: site["value"] for name, site in sites(vector).items()}

        def log_probs(vector: Array) -> dict[str, Array]:
            return {
                name: site["fn"].log_prob(site["value"]) for name, site in sites(vector).items()
            }

        groups = {"observed_data": jax.jit(data)(vectors[0])}
        return groups | (
            {"log_likelihood": self.rows(log_probs)(vectors)} if log_likelihood else {}
        )

    def prepared(self, key: Array) -> tuple["Joint", np.ndarray]:
        """This with each circle cut away from the posterior, and vectors drawn from the prior."""
        keys = jax.random.split(key, START_DRAWS)
        starts = np.array(quick_jit(jax.vmap(self._prior_draw))(keys), float)
        ends = np.cumsum([0, *self.sizes().values()])
        parts = dict(zip(self.sites, map(slice, ends, ends[1:]), strict=True))
        angles = {name: site for name, site in self.sites.items() if site.centre is not None}
        if not angles:
            return self, starts
        frame = Frame(np.zeros(self.size), np.ones(self.size))
        points, values = climb(self.pullback(), frame, np.nan_to_num(starts[:64]))
        for name, site in angles.items():
            centre = _opposite_widest_gap(points[~(values < values.max() - 10), parts[name]])
            offsets = np.remainder(starts[:, parts[name]] - centre + math.pi, 2 * math.pi) - math.pi
            starts[:, parts[name]] = 2 * np.arctanh(offsets / math.pi)
            angles[name] = dataclasses.replace(
                site, centre=np.asarray(site.filled(jnp.array(centre)))
            )
        return dataclasses.replace(self, sites=self.sites | angles), starts

    def pullback(self) -> Pullback:
        """This as the sampler and the search for modes take it."""
        event = jax.ShapeDtypeStruct((self.size,), jnp.result_type(float))
        return Pullback(Target(self, event), Sequential([]))

    @contextlib.contextmanager
    def naming_faults(self, label: str) -> Iterator[None]:
        """Turn a bad start into an error that names the sites."""
        try:
            yield
        except BadStartError as error:
            if error.event is None:
                raise ValueError(f"{label}: {error}") from None

            def log_probs(vector: Array) -> dict[str, Array]:
                values = self.latents(vector)
                with handlers.block():
                    return compute_log_probs(self._seeded, self.args, self.kwargs, values)[0]

            sites = [k for k, x in jax.jit(log_probs)(error.event).items() if not np.isfinite(x)]
            what = f"log-density of the sites {sites}" if sites else "model's gradient"
            raise ValueError(
                f"{label}: the {what} is not finite at the start. Check the data for NaN and for "
                "values outside a site's support, and that each prior keeps its parameter valid. "
                "If the data bounds a parameter, give its prior that bound."
            ) from None

    @property
    def _seeded(self) -> Callable[..., Any]:
        return handlers.seed(self.model, rng_seed=0)  # Every random site is given its value.

    def _trace(self, choose: Callable[[dict[str, Any]], Any], key: Any = 0) -> dict[str, Any]:
        model = handlers.substitute(handlers.seed(self.model, key), substitute_fn=choose)
        with handlers.block():
            return handlers.trace(model).get_trace(*self.args, **self.kwargs)

    def _at(self, vector: Array) -> tuple[Any, dict[str, Array], dict[str, Array], Any]:
        """The model with the sites set that we constrain, the others, those, and their log-det."""
        parts = jnp.split(vector, np.cumsum(list(self.sizes().values()))[:-1])
        latents, own, log_dets = {}, {}, []
        for (name, site), part in zip(self.sites.items(), parts, strict=True):
            if site.centre is None and not site.simplex:
                latents[name] = site.filled(part)
            else:
                own[name], log_det = site.constrained(site.filled(part))
                log_dets.append(log_det)
        model = handlers.substitute(self._seeded, own) if own else self._seeded
        return (
            InFloat64(model) if vector.dtype == np.float64 else model,
            latents,
            own,
            sum(log_dets),
        )

    def _unobserved(self, name: str, whole: str, shape: Shape) -> np.ndarray:
        """Which numbers of the site `name` reach the deterministic site that `obs_mask` makes."""

        def reach() -> Array:
            trace = self._trace(init_to_uniform)
            same = trace[whole]["value"] == trace[name]["value"]
            events = range(same.ndim - trace[name]["fn"].event_dim, same.ndim)
            return same.all(tuple(events))

        free = np.asarray(jax.jit(reach)())
        return np.broadcast_to(free.reshape(free.shape + (1,) * (len(shape) - free.ndim)), shape)

    def _prior_draw(self, key: Array) -> Array:
        trace, parts = self._trace(_from_prior, key), []
        for name, site in self.sites.items():
            value, onto = trace[name]["value"], biject_to(trace[name]["fn"].support)
            parts.append(site.numbers(onto.inv(value) if site.centre is None else value))
        return jnp.concatenate(parts)


def _from_prior(site: dict[str, Any]) -> Array | None:
    """A draw from a latent site's prior, or one near the origin if that is improper or vague."""
    if site["type"] != "sample" or site["is_observed"] or site["value"] is not None:
        return None
    near = init_to_uniform(site)
    try:
        value = site["fn"].sample(site["kwargs"]["rng_key"], site["kwargs"]["sample_shape"])
    except NotImplementedError:  # How NumPyro says that a distribution cannot be sampled.
        return near
    onto = biject_to(site["fn"].support)
    free, limit = onto.inv(value), np.inf if _base(site) is constraints.real else _VAGUE
    return onto(jnp.where(jnp.abs(free) < limit, free, onto.inv(near)))


def _opposite_widest_gap(angles: np.ndarray) -> np.ndarray:
    """For each column, the angle furthest from the middle of the widest gap between its rows."""
    angles = np.sort(np.remainder(angles, 2 * math.pi), axis=0)
    gaps = np.diff(angles, axis=0, append=angles[:1] + 2 * math.pi)
    widest = gaps.argmax(axis=0), np.arange(angles.shape[1])
    return angles[widest] + gaps[widest] / 2 - math.pi


def _wrapped(angle: Array) -> Array:
    return jnp.remainder(angle + math.pi, 2 * math.pi) - math.pi


def _base(site: dict[str, Any]) -> Any:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _as_array(argument: Any) -> Any:
    """A column of a table as an array, since JAX refuses those. Anything else stays as it is."""
    is_column = hasattr(argument, "to_numpy") and len(getattr(argument, "shape", ())) == 1
    return argument.to_numpy() if is_column else argument


def _check(label: str, site: dict[str, Any]) -> None:
    name = site["name"]
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise ValueError(
            f"{label}: the plate {name!r} is subsampled, but a checked result needs all the "
            "data. Remove subsample_size, or use AutoFlow with SVI."
        )
    if site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete:
        cure = "Pass its obs=, or sum it out, as MixtureSameFamily does."
        if name.endswith("_unobserved"):
            cure = "In place of obs_mask=, leave those rows out with handlers.mask."
        raise ValueError(f"{label}: the latent site {name!r} is discrete. {cure}")
