"""What a variational fit returns, and the judgement of it."""

import dataclasses

import jax
import numpy as np
from jax import Array

from distributions.distribution import Distribution
from distributions.fitting.placement import Placement
from distributions.variational.gaussian import Gaussian
from distributions.variational.pareto import effective_share
from distributions.variational.start import draw
from distributions.variational.target import Target

_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 100
_ELBO_ERROR = 0.01
_PARETO_LIMIT = 0.7


@dataclasses.dataclass(frozen=True, eq=False)
class VariationalResult:
    """What `fit_variational` returns.

    Attributes:
        model: The fitted model, with the structure of the one passed in.
        losses: The estimate of the negative ELBO at each step.
        converged: Whether the ELBO had stopped improving before the steps ran out.
        elbo: The fitted model's ELBO, a lower bound on the log evidence. It is the mean over
            10,240 fresh draws, or up to ten times as many to bring its standard error to 0.01.
        pareto_k: The tail index of those draws' importance ratios. Above 0.7, the model is a poor
            stand-in for the target.
        skipped_steps: How many steps were left out because the loss or a gradient was not finite.
    """

    model: Distribution = dataclasses.field(repr=False)
    losses: np.ndarray = dataclasses.field(repr=False)
    converged: bool
    elbo: float
    pareto_k: float
    skipped_steps: int


def fresh_log_ratios(
    key: Array, model: Distribution, placement: Placement, frame: Gaussian, target: Target
) -> np.ndarray:
    """`log p(x) - log q(x)` at enough fresh draws to estimate its mean."""
    inner, outer = placement.split(model)
    ratios = np.zeros(0)
    for count in range(1, _MOST_ROUNDS + 1):
        z, log_prob = draw(inner, jax.random.fold_in(key, count))
        log_p = target.evaluate(outer, frame.push(z))[0] + frame.log_det()
        ratios = np.append(ratios, log_p - log_prob)
        # One draw from a far tail can move the mean of ten thousand, and then more are needed.
        settled = not np.isfinite(ratios).all() or ratios.var() < ratios.size * _ELBO_ERROR**2
        if count >= _FEWEST_ROUNDS and settled:
            break
    return ratios


def complaints(result: VariationalResult, log_ratios: np.ndarray, interrupted: bool) -> list[str]:
    """What the user should be warned of."""
    found = []
    if not result.converged and not interrupted:
        found.append(
            f"the ELBO had not levelled off after {len(result.losses)} steps. Pass more steps."
        )
    if broken := int((~np.isfinite(log_ratios)).sum()):
        found.append(
            f"log_density is not finite at {broken} of {log_ratios.size} draws from the fitted "
            "model. Check that the model has the target's support."
        )
    if result.pareto_k > _PARETO_LIMIT:
        found.append(
            f"Pareto k is {result.pareto_k:.2f}, above {_PARETO_LIMIT}: the target's tails are "
            "heavier than the model's, and importance weights are unreliable (they keep "
            f"{effective_share(log_ratios):.0%} of these draws). Try a more flexible model or "
            "another parameterisation."
        )
    return found
