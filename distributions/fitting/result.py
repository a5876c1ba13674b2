"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

Model = TypeVar("Model")


@dataclass(frozen=True, eq=False)
class FitResult(Generic[Model]):
    """A fitted model and the history of its fit.

    Losses are mean negative log-likelihoods per row, in the data's own units.

    Attributes:
        model: The fitted model, with the structure of the one passed in.
        losses: The training loss at each step.
        validation_losses: The loss on the held-out rows; empty if none were held out.
        converged: Whether the fit reached an optimum or a plateau before it ended.
        validation_steps: How many steps had been taken at each of `validation_losses`.
        skipped_steps: How many steps were not taken because they were not finite.
    """

    model: Model
    losses: np.ndarray
    validation_losses: np.ndarray
    converged: bool
    validation_steps: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    skipped_steps: int = 0
    _standard_errors: Callable[[], dict[str, np.ndarray]] | None = None

    def standard_errors(self) -> dict[str, np.ndarray]:
        """Standard errors of the natural parameters, from the observed information.

        Weights count as numbers of observations. A parameter that the information does not
        determine gets NaN, with a warning. In a fit across processes, every process must call
        this method.

        Returns:
            For each parameter that was fitted, its field path and an array of its shape.

        Raises:
            ValueError: If the model is neural, its data was streamed, or its loss is not the
                likelihood.
        """
        if self._standard_errors is None:
            raise ValueError(
                "standard_errors needs a small parametric model, fitted by maximum likelihood to "
                "data that is in memory. A neural model stops early, away from the maximum, so "
                "it has none."
            )
        return self._standard_errors()

    def __repr__(self) -> str:
        last = f"{self.losses[-1]:.6g}" if len(self.losses) else None
        return (
            f"FitResult(model={self.model!r}, converged={self.converged}, "
            f"steps={len(self.losses)}, loss={last})"
        )
