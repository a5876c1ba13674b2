"""The objects that the contract suite runs over. A new class is one line in a `cases_*.py`."""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import pytest

from bijectors import Bijector, biject_to, unconstrain


@dataclasses.dataclass(eq=False)
class Case:
    """One object. For a bijector that is not elementwise, `event` is the shape of an input."""

    make: Callable
    event: tuple = ()
    saves: bool = True

    @functools.cached_property
    def _built(self):
        # One compiled call, since building step by step compiles each step.
        def build():
            raw, rebuild = unconstrain(self.make())
            model = rebuild({path: v + 0.15 * noise(v.shape, path) for path, v in raw.items()})
            if not isinstance(model, Bijector):
                region, event = model.support, model.event_shape
            else:
                region, event = model.domain, self.event
            onto = biject_to(region)
            return model, onto.forward(
                noise((4, *model.batch_shape, *onto.inverse_event_shape(event)))
            )

        return jax.jit(build)()

    @property
    def model(self):
        """The object, with its trainable parameters moved off their initial values."""
        return self._built[0]

    @property
    def x(self):
        """Four points of its domain or support, for each member of its batch."""
        return np.asarray(self._built[1])

    @property
    def condition(self):
        """One condition for all of those points, or `None`."""
        shape = self.model.condition_shape
        if shape is None:
            return None
        per_step = self.model._condition_ndims > len(shape)
        return noise(((self.event or self.model.event_shape)[:1] if per_step else ()) + shape)

    @property
    def batch(self):
        return (4, *self.model.batch_shape)


def noise(shape, seed=""):
    return np.random.default_rng([0, *seed.encode()]).normal(size=shape).astype(np.float32)


def evaluate(model, x, condition):
    """The main results of a bijector or a distribution at `x`, as a tuple of arrays."""
    if not isinstance(model, Bijector):
        return (model.log_prob(x, condition=condition),)
    y, log_det = model.forward_and_log_det(x, condition=condition)
    return y, log_det, *model.inverse_and_log_det(y, condition=condition)


def total(model, x, condition):
    return sum(result.sum() for result in evaluate(model, x, condition))


@functools.cache
def all_cases():
    modules = sorted(Path(__file__).parent.glob("cases_*.py"))
    tables = [importlib.import_module(f"tests.contract.{path.stem}").CASES for path in modules]
    return {name: case for table in tables for name, case in table.items()}


def over(keep=lambda cls: True):
    """Run a test for each case whose class passes `keep`. Case names start with the class's."""
    import bijectors
    import distributions

    classes = vars(bijectors) | vars(distributions)
    cases = {n: case for n, case in all_cases().items() if keep(classes[n.partition("-")[0]])}
    grouped = [pytest.param(c, id=n, marks=pytest.mark.xdist_group(n)) for n, c in cases.items()]
    return pytest.mark.parametrize("case", grouped)
