"""The one verdict that every fit gives: its warnings, of which a converged fit has none."""

from collections.abc import Iterable

from distributions.data.wording import warn
from distributions.training.loop import Trained

_MOST_SKIPPED = 0.05


class ConvergenceWarning(UserWarning):
    """A fit ended before it converged, or its result is doubtful."""


class Verdict:
    """The base of every result. A subclass stores `warnings`."""

    warnings: tuple[str, ...]

    @property
    def converged(self) -> bool:
        """Whether the fit gave no warning."""
        return not self.warnings


def announce(label: str, warnings: Iterable[str]) -> tuple[str, ...]:
    """Issue each warning at the user's line, and return them for the result to keep."""
    for text in (warnings := tuple(warnings)):
        warn(f"{label}: {text}", ConvergenceWarning)
    return warnings


def unfinished(trained: Trained, steps: int, cause: str | None = None) -> list[str]:
    """Why training did not reach its end, if it did not. `cause` explains steps that failed."""
    taken = len(trained.losses)
    if trained.interrupted:
        return [f"interrupted after {taken} steps; returning the best model so far."]
    if trained.skipped_steps > _MOST_SKIPPED * taken:
        cause = cause or "Look for outliers, or lower the learning rate."
        return [
            f"{trained.skipped_steps} of {taken} steps were not finite and were skipped. {cause}"
        ]
    if trained.converged:
        return []
    if taken >= steps:
        return [f"not converged after {taken} steps. Pass a larger steps=."]
    cause = cause or "The loss has no smooth minimum for this model."
    return [f"not converged, and stopped after {taken} steps. {cause}"]
