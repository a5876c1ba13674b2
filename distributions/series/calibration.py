"""Whether the noise that a model infers for held-out steps is what it assumes."""

import numpy as np
from scipy import signal, special, stats

# A warning needs a fault that is both large and unlikely to be chance.
_CHANCE = 1e-3
_MOST_OUTSIDE, _MOST_DISTANCE, _MOST_CORRELATION = 0.2, 0.2, 0.3
_CHANGED = (
    "The series may change in a way that its past does not show. If its swings grow with its "
    "level, fit its logarithms. To learn from its latest steps too, pass validation_fraction=0."
)


def complaints(noise: np.ndarray, scored: np.ndarray) -> list[str]:
    """What is wrong with `noise`, of shape `(count, time, features)`, where it is `scored`."""
    features = noise.shape[-1]
    for feature in np.flatnonzero(scored.any((0, 1))):
        z = np.clip(np.nan_to_num(noise[..., feature], nan=np.inf), -8, 8)
        chance, counted = _CHANCE / features, scored[..., feature]
        if fault := _spread_fault(z[counted], chance) or _memory_fault(z, counted, chance):
            which = f" for feature {feature}" if features > 1 else ""
            return [f"the model is badly calibrated on the validation steps{which}: {fault}"]
    return []


def _spread_fault(z: np.ndarray, chance: float) -> str | None:
    levels, count = special.ndtr(z), len(z)
    outside = np.count_nonzero(np.abs(levels - 0.5) > 0.45)
    narrow = outside > _MOST_OUTSIDE * count and stats.binom.sf(outside - 1, count, 0.1) < chance
    test = stats.kstest(levels, "uniform")
    if not (narrow or (test.statistic > _MOST_DISTANCE and test.pvalue < chance)):
        return None
    return (
        f"of {count} steps, {1 - outside / count:.0%} are in its 90% band for one step ahead, "
        f"{np.mean(np.abs(levels - 0.5) < 0.25):.0%} in its 50% band, and {np.mean(z > 0):.0%} "
        f"above its median. {_CHANGED}"
    )


def _memory_fault(z: np.ndarray, scored: np.ndarray, chance: float) -> str | None:
    """Each step can be well calibrated while a missed season ruins longer forecasts."""
    z = np.where(scored, z - z[scored].mean(), 0)
    products, pairs = (
        signal.fftconvolve(x, x[:, ::-1], axes=1).sum(0)[z.shape[1] - 1 :]
        for x in (z, 1.0 * scored)
    )
    if products[0] <= 0:
        return None
    correlations = np.where(pairs > pairs[0] / 2, products / products[0], 0)[1:]
    limit = stats.norm.isf(chance / 2 / (np.count_nonzero(correlations) or 1)) / np.sqrt(pairs[0])
    if np.abs(correlations).max(initial=0) <= max(limit, _MOST_CORRELATION):
        return None
    lag = int(np.abs(correlations).argmax()) + 1
    return (
        f"its errors {lag} steps apart have a correlation of {correlations[lag - 1]:.2f}. A season "
        f"is found only if the steps that are trained on hold it twice. {_CHANGED}"
    )
