"""Following arrays through a traced function, without compiling or running it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

# Operations whose result holds the numbers of their first operand, in the same order.
_COPIES = {
    "broadcast_in_dim",
    "convert_element_type",
    "copy",
    "reshape",
    "reshard",
    "sharding_constraint",
    "squeeze",
    "stop_gradient",
}
_SOURCE = -1

Label = int | None  # Which argument a variable is a copy of, if any.


def subtracted_from(function: Callable[..., Any], source: Any, terms: Sequence[Any]) -> set[int]:
    """The `i` for which `function(source, terms)` subtracts `terms[i]` from `source` alone."""
    uses: set[tuple[Label, int]] = set()
    jaxpr = jax.make_jaxpr(function)(source, terms).jaxpr
    _follow(jaxpr, [_SOURCE, *range(len(terms))], uses)
    return {i for _, i in uses} - {i for left, i in uses if left != _SOURCE}


def _follow(jaxpr: Any, inputs: Sequence[Label], uses: set[tuple[Label, int]]) -> list[Label]:
    """The labels of the outputs, given those of the inputs. Subtractions are added to `uses`."""
    labels = dict(zip(jaxpr.invars[::-1], inputs[::-1], strict=False))  # A branch has no index.

    def read(variables: Sequence[Any]) -> list[Label]:
        return [None if isinstance(v, core.Literal) else labels.get(v) for v in variables]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, read(equation.invars)
        if name in _COPIES or (name in ("slice", "dynamic_slice") and operands[0] != _SOURCE):
            labels[equation.outvars[0]] = operands[0]  # A slice of a term is one layer's.
        elif name == "sub" and operands[1] is not None and operands[1] != _SOURCE:
            uses.add((operands[0], operands[1]))
        elif name == "while":
            skipped = equation.params["cond_nconsts"]
            _follow(equation.params["body_jaxpr"].jaxpr, operands[skipped:], uses)
        else:
            results = [_follow(j, operands, uses) for j in core.jaxprs_in_params(equation.params)]
            if results and all(result == results[0] for result in results):
                labels.update(zip(equation.outvars, results[0], strict=False))
    return read(jaxpr.outvars)
