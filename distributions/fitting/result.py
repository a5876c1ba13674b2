"""What a fit returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from distributions.data.wording import warn
from distributions.fitting.information import Information
from distributions.fitting.intervals import Interval, interval_of
from distributions.fitting.report import Summary, lines_of
from distributions.fitting.verdict import ConvergenceWarning, Verdict

Model = TypeVar("Model")


@dataclass(frozen=True, eq=False)
class FitResult(Verdict, Generic[Model]):
    """A fitted model and the history of its fit.

    Losses are mean negative log-likelihoods per row, in the data's own units.

    Attributes:
        model: The fitted model, with the structure of the one passed in.
        losses: The training loss at each step.
        validation_losses: The loss on the held-out rows; empty if none were held out.
        warnings: The text of each warning that the fit gave. `converged` is true without any.
        validation_steps: How many steps had been taken at each of `validation_losses`.
        skipped_steps: How many steps were not taken because they were not finite.
        outliers: The rows that a flexible model left out, as far beyond the tail of all the others.
    """

    model: Model
    losses: np.ndarray
    validation_losses: np.ndarray
    warnings: tuple[str, ...]
    validation_steps: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    skipped_steps: int = 0
    outliers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    _information: Information | None = None

    @property
    def log_likelihood(self) -> float:
        """`Σ wᵢ log p(xᵢ | cᵢ)` over all the rows, in the data's units and without any penalty.

        Like `aic`, `bic` and `summary`, it is there for the fits that have `standard_errors`.
        """
        return self._known("log_likelihood").log_likelihood

    @property
    def aic(self) -> float:
        """`2 k - 2 log_likelihood`, for `k` fitted numbers. A spline counts by its freedom."""
        return 2 * self._known("aic").size - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """`k log n - 2 log_likelihood`, where `n` is the number of rows, or their total weight."""
        information = self._known("bic")
        return information.size * math.log(information.weight) - 2 * self.log_likelihood

    def summary(self) -> Summary:
        """A table of the estimates, their standard errors and 95% intervals, with AIC and BIC.

        An interval is normal for the parameter or, if that has bounds, for its log or its logit.
        """
        information = self._known("summary")
        estimates = information.estimates()
        lines = list(lines_of(estimates, self.standard_errors(), information.features))
        notes = [
            f"log-likelihood {self.log_likelihood:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}, "
            f"{information.size:.4g} parameter{'s' * (information.size != 1)}"
        ]
        for scale in sorted({estimate.scale for estimate in estimates.values()} - {""}):
            names = {n.rpartition(".")[0]: 0 for n, e in estimates.items() if e.scale == scale}
            notes.append(f"On the {scale} scale: {', '.join(names)}")
        for name, terms in information.freedom().items():
            kept = ", ".join(f"{term} {x:.1f}" for term, x in terms.items() if x >= 0.05)
            notes.append(f"Effective parameters of {name}: {kept or 'none'}")
        if not self.converged:
            notes.append("The fit did not converge, so these numbers may mean little.")
        title = f"{type(self.model).__name__} fitted to {information.weight:,.10g} rows"
        return Summary(title, lines, notes)

    def standard_errors(self) -> dict[str, np.ndarray]:
        """Standard errors of the natural parameters, from the observed information.

        Weights count as numbers of observations. A parameter that the information does not
        determine gets NaN, with a warning.

        Returns:
            For each parameter that was fitted, its field path and an array of its shape. For a
            `Conditional`, the names are those of its `coefficients`.

        Raises:
            ValueError: If the model is neural, its data is too large for memory, or its loss is
                not the likelihood.
        """
        return self._known("standard_errors").standard_errors()

    def interval(self, function: Callable[[Model], Any], level: float = 0.95) -> Interval:
        """A confidence interval for any function of the model, such as a centile or a return level.

        The function is evaluated at about 2,000 fixed draws from the normal approximation to the
        unconstrained parameters: at once if JAX can trace it, and otherwise one by one.

        Args:
            function: Takes a model like `model`, and returns a number or an array.
            level: The confidence, at most 0.999. It holds for each number by itself.

        Returns:
            The named tuple `(estimate, low, high)`, each with the shape of `function(model)`. Where
            the data does not determine the function, the ends are NaN, with a warning.

        Raises:
            ValueError: If the fit has no `standard_errors`.

        Examples:
            >>> import jax
            >>> from distributions import Normal, fit
            >>> result = fit(jax.random.key(0), Normal(), [9.0, 11.0] * 50)
            >>> [float(x) for x in result.interval(lambda model: model.quantile(0.5))]
            [10.00, 9.80, 10.20]
        """
        found = interval_of(function, self.model, self._known("interval"), level)
        if not self.converged:
            warn("interval: the fit did not converge, so this may mean little.", ConvergenceWarning)
        return found

    def _known(self, name: str) -> Information:
        if self._information is None:
            raise _no_maximum(name)
        return self._information

    def __repr__(self) -> str:
        last = f"{self.losses[-1]:.6g}" if len(self.losses) else None
        outliers = f", outliers={self.outliers.tolist()}" if len(self.outliers) else ""
        return (
            f"FitResult(model={self.model!r}, converged={self.converged}, "
            f"steps={len(self.losses)}, loss={last}{outliers})"
        )


def _no_maximum(name: str) -> ValueError:
    return ValueError(
        f"{name} needs a small parametric model, fitted by maximum likelihood to data that is in "
        "memory. A neural model stops early, away from the maximum, so it has none: judge it by "
        "log_prob on rows that it has not seen."
    )
