"""Whether a fit can be trusted, judged by what its importance weights would change."""

import numpy as np

from distributions.variational.pareto import Weights

_PARETO_LIMIT = 0.7
# Pareto k is the shape of the weights' tail and not its size: in a fit that is all but exact, it
# describes differences of a hundredth of a nat. So it counts only if the weights are uneven too.
_EVEN_SHARE = 0.5
_LEAST_SHARE = 0.05
_FEWEST_EFFECTIVE = 100
# The weights miss what the draws miss, so these are below the errors that they stand for:
# a tenth of a standard deviation in a mean, and a tenth in a standard deviation.
_MEAN_LIMIT, _SPREAD_LIMIT = 0.08, 0.06


def weight_complaints(weights: Weights) -> list[str]:
    """Why estimates from these weights are unreliable, if they are."""
    heavy = weights.pareto_k > _PARETO_LIMIT and weights.share < _EVEN_SHARE
    few = weights.share < _LEAST_SHARE and weights.ess < _FEWEST_EFFECTIVE
    if not (heavy or few):
        return []
    return [f"{_describe(weights)}, so its estimates are unreliable. Use a wider or better model."]


def fit_complaints(points: np.ndarray, weights: Weights) -> list[str]:
    """Why the model that drew `points` is a doubtful stand-in for the target, if it is."""
    shift, stretch = moment_errors(points, np.exp(weights.log_weights))
    reasons = []
    if shift > _MEAN_LIMIT:
        reasons.append(f"a mean is off by at least {shift:.2f} standard deviations")
    if stretch > _SPREAD_LIMIT:
        reasons.append(f"a standard deviation is off by at least {stretch:.0%}")
    heavy = weights.pareto_k > _PARETO_LIMIT and weights.share < _EVEN_SHARE
    if not (reasons or heavy or weights.share < _LEAST_SHARE):
        return []
    found = f"; by them, {' and '.join(reasons)}" if reasons else ""
    return [
        f"the fit is doubtful. {_describe(weights)}{found}. Try more steps, a more flexible model "
        "or another parameterisation, or draw with sample_posterior or mcmc_sample."
    ]


def moment_errors(points: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The most that weighting changes a mean, in standard deviations, and a standard deviation.

    Each change is less two of its standard errors, or the largest of many would be noise.
    """
    z = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), np.finfo(float).tiny)
    change = np.square(weights - 1 / len(weights))
    mean = weights @ z
    squares = np.square(z - mean)
    variance = weights @ squares
    shift = np.abs(mean) - 2 * np.sqrt(change @ squares)
    stretch = np.abs(np.sqrt(variance) - 1) - np.sqrt(change @ np.square(squares - variance))
    return float(shift.max()), float(stretch.max())


def _describe(weights: Weights) -> str:
    above = f", above {_PARETO_LIMIT}" if weights.pareto_k > _PARETO_LIMIT else ""
    return (
        f"Pareto k is {weights.pareto_k:.2f}{above}, and the importance weights keep "
        f"{weights.share:.1%} of the draws"
    )
