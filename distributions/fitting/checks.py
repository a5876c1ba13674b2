"""Whether what training ended on may be returned, and what the user must be told of it."""

from bijectors.parameters import values_of, with_values
from distributions.fitting.problem import Problem
from distributions.fitting.refusals import support_advice
from distributions.fitting.unbounded import degenerate_columns
from distributions.fitting.verdict import unfinished
from distributions.stats.rows import Rows
from distributions.trainable import Trainable
from distributions.training.devices import to_host
from distributions.training.loop import Trained


def judge(
    problem: Problem, trained: Trained, steps: int, validation: Rows | None, known: list[str]
) -> tuple[Trainable | None, list[str]]:
    """The fitted model, or None if it is not valid, and all complaints, the `known` ones first."""
    if (fitted := problem.fitted(trained.params)) is None:
        lost = "the parameters left the range of floats, so the model is returned unfitted."
        return None, [*known, lost]
    if refusal := _refusal(fitted):
        given = values_of(problem.given)
        culprits = [p for p in problem.free if not _refusal(with_values(fitted, {p: given[p]}))]
        advice = f"Pass freeze={culprits[0]!r}." if culprits else "Freeze the parameters at fault."
        return None, [
            "the best parameters make a model that its constructor refuses, so the model is "
            f"returned unfitted. {advice} The cause: {refusal}"
        ]
    complaints = list(known)
    spiky = problem.neural and problem.by_likelihood and not fitted._fit_by_step
    spiky &= problem.source.rows.bounds is None
    if spiky and (words := degenerate_columns(problem.summary, problem.source.labels)):
        complaints.append(f"the likelihood has no maximum, as {words}.")
    if not known:
        moving = problem.support_parameters
        complaints += unfinished(trained, steps, support_advice(moving) if moving else None)
    if validation is not None and not trained.interrupted:
        complaints += fitted._fit_complaints(validation)
    return fitted, complaints


def _refusal(model: Trainable) -> str | None:
    try:
        to_host(model)._validate_tree()
    except ValueError as error:
        return str(error)
    return None
