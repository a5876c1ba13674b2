"""One run of the sampler on flat real vectors, from its start to its verdict."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from bijectors import Bijector
from distributions.fitting.frame import Frame
from distributions.numerics.threads import one_blas_thread
from distributions.sampling.chains import CHAINS, ISLANDS, Chains
from distributions.sampling.climb import safe_radius
from distributions.sampling.collection import Collection, collect
from distributions.sampling.complaints import complaints_about
from distributions.sampling.modes import ModeSearch, inwards
from distributions.sampling.power_tails import power_tails
from distributions.sampling.proposal import Proposal
from distributions.sampling.target import BadStartError, Pullback, check_bounded
from distributions.sampling.tempering import temper
from distributions.sampling.warmup import Sampler
from distributions.training.devices import Devices

START_DRAWS = 1024
_ROUNDS_BEFORE_SEARCH = 3
_RESTARTS = 32

Report = Callable[[str], None]


class Run(NamedTuple):
    """The draws, the flow that moved them, and what is wrong with them.

    If there is a `warp`, the target has been pulled back through it, and both are in its inputs.
    """

    draws: Collection
    proposal: Proposal
    complaints: list[str]
    warp: Bijector | None


@contextlib.contextmanager
def working(label: str, shown: bool) -> Iterator[Callable[[Pullback, str], None]]:
    """A bar that counts a target's evaluations, and the settings for the host's arithmetic.

    Overflow is expected far from the mass, and such points are rejected for it.
    """
    bar = tqdm(
        desc=label, unit=" evaluations", unit_scale=True, postfix="compiling", disable=not shown
    )

    def show(target: Pullback, stage: str) -> None:
        if not bar.disable:  # As it also is once it has closed.
            bar.set_postfix_str(stage, refresh=stage != bar.postfix)
            bar.update(target.evaluations - bar.n)

    with bar, one_blas_thread(), np.errstate(all="ignore"):
        yield show


def run_chains(
    rng: np.random.Generator,
    target: Pullback,
    starts: np.ndarray,
    draws: int,
    report: Report,
    *,
    flow: Bijector | None = None,
    devices: Devices | None = None,
    search: ModeSearch | None = None,
) -> Run:
    """Sample `target`, given draws from a broader distribution and perhaps a finished search."""
    sampler, tempered, starts = _tempered(rng, target, starts, devices or Devices(), report)
    sampler.tune(draws, _ROUNDS_BEFORE_SEARCH if search is None else 1)
    warp = None if search else power_tails(*sampler.latest_draws(), target.dtype)
    if warp is not None:
        target.pull_back(warp)
        starts = np.asarray(jax.jit(warp.inverse)(starts.astype(target.dtype)), float)
        sampler, tempered, starts = _tempered(rng, target, starts, sampler.chains.devices, report)
        sampler.tune(draws, _ROUNDS_BEFORE_SEARCH)
    if search is None:
        report("searching for modes")
        search = _search(sampler, tempered, starts)
    search.log_evidence = sampler.windows[-1].log_evidence
    sampler.settle(search)
    if flow is not None:
        sampler.tune(draws, 1)
        sampler.adopt(flow)
    sampler.tune(draws)
    found = collect(sampler, draws)
    return Run(
        found, sampler.chains.proposal, complaints_about(found, sampler.chains, search), warp
    )


def _tempered(
    rng: np.random.Generator, target: Pullback, starts: np.ndarray, devices: Devices, report: Report
) -> tuple[Sampler, np.ndarray, np.ndarray]:
    """Chains that have been brought to the target, where they are, and the usable `starts`."""
    start, starts = broad_normal(target, starts)
    check_bounded(target, starts)
    chains = Chains(rng, target, start, devices)
    temper(chains, _first_points(rng, chains), report)
    return Sampler(chains, report), chains.state.point, starts


def broad_normal(target: Pullback, starts: np.ndarray) -> tuple[Frame, np.ndarray]:
    """A normal that spans most of `starts`, and those, kept to where the target can be computed."""
    starts = starts[np.isfinite(starts).all(axis=1)]
    if len(starts) < CHAINS:
        raise BadStartError("the start's draws are not finite, or lie on the edge of its support.")
    lowest, low, loc, high, highest = np.quantile(starts, [0.02, 0.16, 0.5, 0.84, 0.98], axis=0)
    scale = np.clip((highest - lowest) / 4.1, (high - low) / 2, 1.5 * (high - low))
    scale = np.maximum(scale, 100 * np.spacing(np.abs(loc).astype(target.dtype)) + 1e-30)
    unit = Frame(loc, np.minimum(scale, 1))
    offsets = np.clip(starts - loc, -8 * scale, 8 * scale)
    reach = safe_radius(target, offsets, unit) * unit.scale
    return Frame(loc, np.minimum(scale, reach / 4)), loc + np.clip(offsets, -reach, reach)


def _first_points(rng: np.random.Generator, chains: Chains) -> np.ndarray:
    """Draws from the chains' start at which the target is finite. It is rescaled if few are."""
    target, (loc, scale) = chains.target, chains.start
    tries: list[tuple[float, np.ndarray]] = []
    for stretch in (1, 1, 1, 1, *3.0 ** -np.arange(1, 16), *3.0 ** np.arange(1, 5)):
        offsets = stretch * scale * rng.standard_normal((2 * CHAINS, loc.size))
        if stretch > 1:  # The support may lie far out, but there a solver may never return.
            if sum(len(x) for _, x in tries) >= CHAINS / 4:
                continue
            reach = safe_radius(target, offsets, Frame(loc, np.minimum(scale, 1)))
            offsets = np.clip(offsets, *np.multiply.outer([-reach, reach], np.minimum(scale, 1)))
        points = loc + offsets
        values, scores = target(points)
        usable = np.isfinite(values) & (np.abs(scores) < 1e18).all(axis=1)
        tries.append((stretch, points[usable]))
        found = np.concatenate([x for factor, x in tries if factor == stretch])
        if len(found) >= CHAINS:
            break
    else:
        stretch = max(tries, key=lambda pair: len(pair[1]))[0]
        found = np.concatenate([x for factor, x in tries if factor == stretch])
    if len(found) < 2:
        raise BadStartError.at(target, loc, "at every draw from the start")
    chains.start = Frame(loc, stretch * scale)
    return np.resize(found, (CHAINS, loc.size))


def _search(sampler: Sampler, tempered: np.ndarray, starts: np.ndarray) -> ModeSearch:
    """Climb from the start, from far out, and from where chains have been."""
    rng, window, start = sampler.rng, sampler.windows[-1], sampler.chains.start
    search = ModeSearch(rng, sampler.chains.target, window.log_evidence)
    x, scores = (part.reshape(-1, start.loc.size) for part in (window.points, window.scores))
    # The gradients give the width of a mode, however far apart the modes are.
    widths = np.minimum(1 / np.median(np.abs(scores), axis=0), x.std(axis=0)) + 1e-30
    frame, strays = Frame(x[window.values.argmax()], widths), np.array([x[0], *sampler.strays])
    visited = [tempered[:: CHAINS // ISLANDS], strays[rng.permutation(len(strays))[:ISLANDS]]]
    visited.append(sampler.chains.state.point[np.argsort(-sampler.chains.log_weights())[:4]])
    visited.append(inwards(starts, 12))
    search.explore(frame, start, starts, _RESTARTS, np.vstack(visited))
    return search
