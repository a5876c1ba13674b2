"""The squashing bijectors that all the components of a mixture end in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bijectors import Bijector, Module, Sequential
from bijectors.constraints.base import is_real
from bijectors.core.module import holds_network, unchecked
from distributions.composite.stages import without_stages
from distributions.distribution import Distribution


class Ending(NamedTuple):
    """Each component as `bijector` after its beginning.

    Attributes:
        beginnings: The components without those steps.
        bijector: The steps, with the parameters of the first component.
        alike: Whether all have those parameters: True if that is known while tracing.
    """

    beginnings: tuple[Distribution, ...]
    bijector: Bijector
    alike: Any


def shared_ending(parts: Sequence[Distribution], event_ndims: int) -> Ending | None:
    """The last steps that are of one form in all the parts, from the first with a bounded image."""
    stages = [part._stages()[1:] for part in parts]
    count = 0
    for taken, steps in enumerate(zip(*(own[::-1] for own in stages), strict=False), 1):
        forms = [_form(step, event_ndims) for _, step in steps]
        if forms[0] is None or any(form != forms[0] for form in forms):
            break
        first: Any = steps[0][1]
        count = count if is_real(first.codomain) else taken
    if not count:
        return None
    endings = [dict(own[-count:]) for own in stages]
    beginnings = tuple(without_stages(p, own) for p, own in zip(parts, endings, strict=True))
    steps, *others = (tuple(own.values()) for own in endings)
    alike: Any = True
    for other in others:
        for a, b in zip(jax.tree.leaves(steps), jax.tree.leaves(other), strict=True):
            alike &= jnp.array_equal(a, b)
    return Ending(beginnings, unchecked(Sequential, {"bijectors": steps}), alike)


def _form(step: Module, event_ndims: int) -> Any:
    """The structure of a step that keeps the event's shape and has no axis for the components."""
    assert isinstance(step, Bijector)
    plain = step.condition_shape is None and not holds_network(step)
    if not plain or step.event_ndims_in or step.event_ndims_out:
        return None
    if len(step.batch_shape) > event_ndims:
        return None
    return jax.tree.structure(step), [jnp.shape(leaf) for leaf in jax.tree.leaves(step)]
