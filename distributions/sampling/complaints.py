"""What is wrong with a run of the sampler, in the user's terms."""

from typing import Any

import jax
import numpy as np

from distributions.sampling.chains import Chains
from distributions.sampling.collection import Collection
from distributions.sampling.modes import ModeSearch
from distributions.sampling.target import Pullback

_MOST_DIVERGENT, _MOST_UNDEFINED = 0.01, 0.005
_FLOAT64 = "Enable float64, with jax.config.update('jax_enable_x64', True)"


def complaints_about(draws: Collection, chains: Chains, search: ModeSearch) -> list[str]:
    """Each reason to doubt the draws or the evidence."""
    target, found = chains.target, []
    if not draws.mixed:
        worst = int(draws.ess.argmin())
        name = target.name_of(worst) if worst < draws.points.shape[1] else "the log-density"
        cause = "Try another parameterisation, and if a prior is improper, check the posterior."
        if draws.interrupted:
            cause = "The run was interrupted."
        elif not search.complete or len(search.modes) > 1:
            cause = (
                f"The search found {len(search.modes)} modes, and the chains rarely pass between "
                "them. Remove any symmetry, as by ordering a mixture's components."
            )
        found.append(
            f"the {len(draws.points)} draws are worth only {draws.ess.min():.0f} independent ones "
            f"for {name}, and R-hat is up to {draws.r_hat.max():.3f}. {cause}"
        )
    if draws.unreached > _MOST_DIVERGENT:
        found.append(
            f"{draws.divergences} of {draws.trajectories} trajectories diverged, so the draws may "
            "miss a narrow part of the target. Try another parameterisation."
        )
    if len(chains.undefined) > _MOST_UNDEFINED * draws.trajectories:
        found.append(
            f"the log-density is NaN or +inf at {len(chains.undefined)} proposed points close to "
            f"the draws, such as {target.describe(chains.undefined[0])}. It was taken to be -inf "
            "there. If that is right, return -inf or constrain the support."
        )
    heaviest = max(search.modes, key=lambda mode: mode.log_mass, default=None)
    if heaviest and heaviest.log_mass > draws.log_evidence + 3 * draws.log_evidence_error + 2:
        found.append(
            f"the chains miss a mode near {target.describe(heaviest.frame.loc)}, which has more "
            "mass than all that they found. Start closer to it."
        )
    return found


def rounding_complaints(
    target: Pullback, draws: Collection, some: np.ndarray, errors: np.ndarray
) -> list[str]:
    """Whether the dtype is too coarse for the draws, given its `errors` at `some` of them."""
    points, values = draws.points, draws.values
    advice = _FLOAT64 if target.dtype != np.float64 else "Shift or rescale it"
    centre = np.median(points, axis=0).astype(target.dtype)
    coarse = np.spacing(np.abs(centre)) > 0.25 * points.std(axis=0, dtype=float)
    if coarse.any():
        name = target.name_of(int(coarse.argmax()))
        return [f"{target.dtype} has too few digits to resolve the spread of {name}. {advice}."]
    size = np.abs(np.median(values)).astype(target.dtype)
    if np.spacing(size) > 0.2:
        return [
            f"the log-density is about {np.median(values):.3g}, which {target.dtype} rounds by "
            f"{np.spacing(size):.2g} nats. {advice}."
        ]
    # Errors that vary with a coordinate move its mean by this many standard deviations.
    shifts = (errors - errors.mean()) @ (some / points.std(axis=0, dtype=float)) / len(some)
    if errors.std() > 1 or np.abs(shifts).max() > 0.05 + 4 * errors.std() / len(some) ** 0.5:
        return [f"{target.dtype} rounds the log-density by {errors.std():.2g} nats. {advice}."]
    return []


def edge_complaints(samples: Any, points: np.ndarray) -> list[str]:
    """Whether constrained draws, the images of `points`, are rounded onto an edge."""
    distinct = np.unique(points, axis=0, return_index=True)[1]
    for path, x in jax.tree.leaves_with_path(samples):
        x = np.asarray(x)[distinct].reshape(len(distinct), -1)
        low, high = x.min(axis=0), x.max(axis=0)
        tied = np.maximum((x == low).sum(axis=0), (x == high).sum(axis=0))
        tiny = ((np.abs(x) < 1e3 * np.finfo(x.dtype).tiny) & (low < high)).sum(axis=0)
        if (np.maximum(tied * (low < high), tiny) > max(3, 0.001 * len(x))).any():
            name = jax.tree_util.keystr(path, simple=True) or "the target"
            advice = _FLOAT64 if x.dtype != np.float64 else "Sample its logarithm or logit"
            return [
                f"{name} has mass closer to the edge of its support than {x.dtype} can tell, so "
                f"that mass is wrong. {advice}."
            ]
    return []
