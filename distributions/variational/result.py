"""What a variational fit returns."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from distributions.fitting.verdict import Verdict, announce
from distributions.variational.assessment import REAL_MASS
from distributions.variational.importance import ImportanceResult, importance_sample


@dataclasses.dataclass(frozen=True, eq=False)
class VariationalResult(Verdict):
    """What `fit_variational` returns.

    Attributes:
        model: The fitted model, with the structure of the one passed in.
        losses: The estimate of the negative ELBO at each step. For a flow that was fitted to
            several modes, it is the negative log-likelihood of the sampler's draws.
        elbo: The fitted model's ELBO, a lower bound on the log evidence. It is the mean over
            10,240 fresh draws, or up to ten times as many to bring its standard error to 0.01.
        pareto_k: The tail index of those draws' importance ratios. It measures the tail's shape
            and not its size, so it can pass 0.7 for a fit that is all but exact.
        skipped_steps: How many steps were left out because the loss or a gradient was not finite.
        warnings: The text of each warning that the fit gave. `converged` is true without any.
    """

    model: Any = dataclasses.field(repr=False)
    losses: np.ndarray = dataclasses.field(repr=False)
    elbo: float
    pareto_k: float
    skipped_steps: int
    warnings: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    _log_density: Callable[[Any], Array] | None = dataclasses.field(default=None, repr=False)
    # The log evidence and its error, if the fit learned of mass that its own draws may not show.
    _evidence: tuple[float, float] = dataclasses.field(default=(-math.inf, 0.0), repr=False)

    def importance(self, key: Array, draws: int = 10_000) -> ImportanceResult:
        """`importance_sample` with the fitted model: the log evidence, and corrected draws.

        The evidence's error also covers any mass that the fit is known to miss.
        """
        if self._log_density is None:
            raise ValueError(
                "A pickled result does not hold its log-density. "
                "Call importance_sample(key, result.model, log_density)."
            )
        found = importance_sample(key, self.model, self._log_density, draws)
        (known, error), own_error = self._evidence, found.log_evidence_error
        shortfall = known + found._rounding - found.log_evidence
        if not shortfall > max(3 * math.hypot(error, own_error), REAL_MASS):
            return found
        text = "the draws miss mass that the fit found, so the log evidence is too low. "
        text += "Use sample_posterior or mcmc_sample."
        return dataclasses.replace(
            found,
            log_evidence_error=math.hypot(own_error, shortfall),
            warnings=found.warnings + announce("importance", [text]),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_log_density": None}  # A closure cannot be pickled.

    def __deepcopy__(self, memo: Any) -> "VariationalResult":
        return dataclasses.replace(self, losses=self.losses.copy())
