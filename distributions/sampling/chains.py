"""Many Markov chains, and their two moves. Each leaves the target invariant whatever the flow is.

One compiled program follows all the chains' trajectories. The random numbers and the Metropolis
decisions are the host's, in float64, so the target is compiled once for every kind of move.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from bijectors import Bijector
from distributions.fitting.frame import Frame
from distributions.numerics.compiling import quick_jit
from distributions.sampling.learning import latents_of
from distributions.sampling.marginals import Marginals
from distributions.sampling.proposal import Charts, Proposal
from distributions.sampling.target import Pullback
from distributions.sampling.whitening import Draft
from distributions.training.devices import Devices, to_host

ISLANDS, CHAINS = 8, 128
QUARTER_TURN = math.pi / 2
_ACCEPTANCE = 0.8
_DIVERGENT_ENERGY, _DIVERGENT_STEP = 1000.0, 20.0
_PROBE_DEPTH = 1e4  # Nats. A probe that the flow misplaces by more has gradients that only mislead.


class State(NamedTuple):
    """Each chain's latent point and its image, with the log-densities and gradients of both.

    Those of the image are the target's own, whatever the temperature.
    """

    latent: Any
    latent_value: Any
    latent_score: Any
    point: Any
    value: Any
    score: Any


class Glide(NamedTuple):
    """For each chain's trajectory, its chance of acceptance and whether it diverged."""

    chances: np.ndarray
    diverged: np.ndarray


class Chains:
    """The chains' state, and the kernel that moves them.

    Attributes:
        beta: The target's power. The normal `start` has the rest.
        step_sizes: The longest step of each chain's integrator.
        undefined: The points at which the target was NaN, since this was last cleared.
    """

    def __init__(
        self, rng: np.random.Generator, target: Pullback, start: Frame, devices: Devices
    ) -> None:
        self.rng, self.target, self.start, self.devices = rng, target, start, devices
        self.beta, self.step_sizes = 1.0, np.full(CHAINS, 0.5)
        self.undefined: list[np.ndarray] = []
        self._follow = quick_jit(self._trajectories, out_shardings=devices.everywhere)

    def place(self, proposal: Proposal, points: np.ndarray) -> None:
        """Put the chains on `points`, in the latent space of a new proposal."""
        self.proposal = proposal
        charts = jax.tree.map(lambda x: x.astype(self.target.dtype), proposal.charts)
        start = tuple(part.astype(self.target.dtype) for part in self.start)
        self._maps = self.devices.replicate((proposal.bijector, charts, start))
        self.chart, y, _ = proposal.pull(self.rng, points, np.zeros_like(points))
        self.state = self._evaluate(self.chart, latents_of(proposal.bijector, y))

    def log_weights(self) -> np.ndarray:
        """The log of the target over the proposal, at each chain."""
        return self.state.latent_value - self.proposal.log_prob(self.chart, self.state.latent)

    @property
    def step_size(self) -> float:
        """The typical one of `step_sizes`."""
        return float(np.median(self.step_sizes))

    def glide(self, duration: float, most_steps: int, fineness: float = 1.0) -> Glide:
        """Hamiltonian Monte Carlo in the latent space, for about this long.

        Each chain's steps are shortened by a random factor, which is at least `fineness`.
        """
        duration *= self.rng.uniform(0.6, 1.4)
        steps = min(math.ceil(duration / self.step_size / math.sqrt(fineness)), most_steps)
        longest = np.minimum(duration / steps, self.step_sizes * fineness**0.25)
        lengths = longest * (0.7 * fineness**0.75) ** self.rng.random(CHAINS)
        momenta = self.rng.standard_normal(self.state.latent.shape)
        end, log_ratio, diverged = self._run(self.chart, self.state, momenta, lengths, steps)
        self._accept(self.chart, end, log_ratio)
        # The edge of the support stops a trajectory however short its steps are.
        chances = np.where(np.isfinite(end.latent_value), np.exp(np.minimum(log_ratio, 0)), 0.5)
        return Glide(np.where(diverged, 0, chances), diverged)

    def adapt(self, glide: Glide, rate: float, *, alone: bool) -> None:
        """Tune the step size. Chains that are still far apart each need their own."""
        signal = glide.chances - _ACCEPTANCE - 0.7 * glide.diverged
        if not alone:  # Divergences ask for more care, up to a point.
            self.step_sizes[:] = self.step_size
            signal = glide.chances.mean() - _ACCEPTANCE - min(5 * glide.diverged.mean(), 0.12)
        self.step_sizes *= np.exp(rate * signal * np.where(signal > 0, 3, 1 if alone else 2))
        self.step_sizes = self.step_sizes.clip(1e-6, QUARTER_TURN)

    def jump(self, *, partly: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Propose a fresh draw from the flow, or fresh noise for only some coordinates.

        Returns the proposals' log weights, and which were accepted.
        """
        proposal, rng, size = self.proposal, self.rng, self.state.latent.shape[1]
        chart = rng.choice(len(proposal.weights), CHAINS, p=proposal.weights)
        latent = proposal.marginals.sample(rng, CHAINS)
        if partly:
            modal = np.isin(np.arange(size), proposal.marginals.without_tails().which)
            count = max(modal.sum(), 1)
            fresh = modal & (rng.random((CHAINS, size)) < count ** -rng.random((CHAINS, 1)))
            latent = np.where(fresh, latent, self.state.latent)
        end = self._evaluate(chart, latent)
        log_weights = end.latent_value - proposal.log_prob(chart, latent)
        return log_weights, self._accept(chart, end, log_weights - self.log_weights())

    def probe(
        self, bijector: Bijector, marginals: Marginals, draft: Draft
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points and gradients from the far tails of a flow's hubs, most of them down the necks.

        Chains seldom go where the flow is wrong, and so would never teach it to do better there.
        """
        rng, weights = self.rng, self.proposal.weights
        maps, self._maps = self._maps, (self.devices.replicate(bijector), *self._maps[1:])
        chart, latent = rng.choice(len(weights), CHAINS, p=weights), marginals.sample(rng, CHAINS)
        hubs, necks = np.tile(draft.hubs, 2), np.tile(draft.necks, 2)
        sides = np.repeat([-1, 1], len(draft.hubs))
        chances = np.where(sides == necks, len(hubs), 1.0)
        pick = rng.choice(len(hubs), CHAINS, p=chances / chances.sum())
        far = sides[pick] * rng.uniform(1.5, np.where(sides == necks, 7.0, 4.0)[pick])
        rows = np.flatnonzero(~np.isin(hubs[pick], marginals.which))
        latent[rows, hubs[pick][rows]] = far[rows]
        end, self._maps = self._evaluate(chart, latent), maps
        latent[rows, hubs[pick][rows]] = np.clip(far[rows], -4, 4)
        log_weights = end.latent_value - marginals.log_prob(latent)
        near = log_weights > np.quantile(log_weights, 0.8, method="lower") - _PROBE_DEPTH
        return end.point[near], end.score[near]

    def _accept(self, chart: np.ndarray, end: State, log_ratio: np.ndarray) -> np.ndarray:
        accepted = np.log(self.rng.random(CHAINS)) < log_ratio
        self.chart = np.where(accepted, chart, self.chart)
        pairs = zip(end, self.state, strict=True)
        self.state = State(*(np.where(accepted, new.T, old.T).T for new, old in pairs))
        return accepted

    def _evaluate(self, chart: np.ndarray, latent: np.ndarray) -> State:
        """The state at these latent points: one step of length 0."""
        rows, numbers = np.zeros_like(latent), np.zeros(CHAINS)
        state = State(latent, numbers, rows, rows, numbers, rows)
        return self._run(chart, state, rows, numbers, 1)[0]

    def _run(
        self, chart: np.ndarray, state: State, momenta: np.ndarray, lengths: np.ndarray, steps: int
    ) -> tuple[State, np.ndarray, np.ndarray]:
        """Where the trajectories end, their log acceptance ratios, and which of them diverged."""
        inputs = [np.asarray(x, self.target.dtype) for x in (*state[:3], momenta, lengths)]
        beta = self.target.dtype.type(self.beta)
        found = to_host(self._follow(self._maps, beta, steps, chart.astype(np.int32), *inputs))
        end, final = jax.tree.map(lambda x: x.astype(float), found[:2])
        self.target.evaluations += steps * CHAINS
        diverged = found[2]
        if (undefined := ~(end.value < np.inf) & np.isfinite(end.point).all(1) & ~diverged).any():
            self.undefined.extend(end.point[undefined])
        usable = np.isfinite(end.latent_value) & np.isfinite(end.latent_score).all(axis=1)
        end = end._replace(latent_value=np.where(usable, end.latent_value, -np.inf))
        kinetic = (np.square(final) - np.square(momenta)).sum(axis=1) / 2
        log_ratio = end.latent_value - state.latent_value - kinetic
        return end, np.where(usable & ~diverged, log_ratio, -np.inf), diverged

    def _trajectories(
        self,
        maps: tuple[Bijector, Charts | None, tuple[Array, Array]],
        beta: Array,
        steps: Array,
        *rows: Array,
    ) -> tuple[State, Array, Array]:
        """Split Hamiltonian dynamics (Shahbaba et al., 2014), which is exact for a perfect flow.

        A step turns position and momentum about the origin, between two kicks by what the force
        has beyond a standard normal's. A trajectory that fails stays where it is.
        """
        bijector, charts, (loc, scale) = maps
        if self.devices.mesh is not None:
            sharding = NamedSharding(self.devices.mesh, PartitionSpec("rows"))
            rows = jax.lax.with_sharding_constraint(rows, sharding)
        chart, latent, value, score, momentum, length = rows
        length = length[:, None]
        energy = jnp.square(momentum).sum(1) / 2 - value

        def push(latent: Array) -> tuple[Array, Array]:
            x, log_det = bijector.forward_and_log_det(latent, event_ndims=1)
            if charts is not None:
                x, more = charts.push(chart, x)
                log_det += more
            squares = jnp.square((x - loc[None]) / scale[None] * jnp.sqrt(1 - beta))
            return x, log_det - squares.sum(1) / 2

        def step(_: Array, carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
            old, momentum, diverged = carry
            alive = ~diverged & jnp.isfinite(old.latent_value)
            kicked = momentum + length / 2 * (old.latent_score + old.latent)
            latent = jnp.cos(length) * old.latent + jnp.sin(length) * kicked
            kicked = jnp.cos(length) * kicked - jnp.sin(length) * old.latent
            # The target is not asked about a wild point, where a solver might never return.
            tame = (jnp.abs(latent - old.latent) < _DIVERGENT_STEP).all(1)
            latent = jnp.where((alive & tame)[:, None], latent, old.latent)
            (x, rest), pull = jax.vjp(push, latent)
            value, score = self.target.value_and_grad(x)
            (latent_score,) = pull((beta * score, jnp.ones_like(rest)))
            new = State(latent, beta * value + rest, latent_score, x, value, score)
            kicked += length / 2 * (latent_score + latent)
            error = jnp.square(kicked).sum(1) / 2 - new.latent_value - energy
            wild = jnp.isfinite(value) & ~(error < _DIVERGENT_ENERGY) & (length[:, 0] > 0)
            return new, kicked, diverged | (alive & (wild | ~tame))

        state = State(latent, value, score, latent, value, score)
        return jax.lax.fori_loop(0, steps, step, (state, momentum, jnp.zeros(len(value), bool)))
