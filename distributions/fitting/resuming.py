"""A plan in a checkpoint, and whether the checkpoint is of this fit."""

import importlib
import importlib.metadata
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import jax
import numpy as np
from jax.extend import core

from distributions.fitting.cleaning import Cleaning
from distributions.fitting.frame import Frame
from distributions.fitting.job import Job
from distributions.fitting.objective import Coordinates, weighted_loss
from distributions.fitting.plan import Plan
from distributions.fitting.run import start_loss
from distributions.schedule import Adam, Schedule, Soap
from distributions.stats.rows import Rows
from distributions.training.checkpoint import Checkpoint, digest, section


def identity_of(job: Job, seeds: tuple[int, ...], options: list[Any]) -> dict[str, str]:
    """Digests of what makes one fit, but for its data, under an error's words for each."""
    # Files can name every class, so their code comes after this in the order of imports.
    encoding = importlib.import_module("distributions.saving.encoding")
    values = jax.device_get(jax.tree.leaves(job.model))
    parts = {
        "another model": [encoding.architecture_of(job.model), *(x.shape for x in values)],
        "another key": [seeds],
        "other options": [tuple(job.paths), job.dtype, options],
        "another model or start": [np.asarray(x) for x in values],
    }
    return {name: digest(each).tobytes().hex() for name, each in parts.items()}


def data_digest(job: Job) -> str:
    """A digest of the data of all the processes."""
    own = digest(x for _, chunk in job.source.rows.chunks() for x in chunk[:4])
    return digest(job.devices.gather(own)).tobytes().hex()


def begin(store: Checkpoint, job: Job, plan: Plan, sample: Rows, identity: dict[str, str]) -> None:
    """Raise if the file's loss is another than this fit's, and have it keep the plan from now on.

    The release that wrote it can compare the whole computation. A later one, whose code may differ
    in any detail, compares the loss at the start.
    """
    old, loss = store.record, start_loss(job, plan, sample)
    program = digest(_program(job, plan, sample)).tobytes().hex()
    if old and not math.isclose(loss, old["start_loss"], rel_tol=2e-3, abs_tol=2e-3):
        raise store.refusal("was written with another loss")
    if old and old["release"] == _release() and old["program"] != program:
        raise store.refusal("was written with another loss")
    encoding = importlib.import_module("distributions.saving.encoding")
    schedule = plan.schedule and asdict(plan.schedule)
    record = {
        "release": _release(),
        "identity": identity,
        "program": program,
        "start_loss": loss,
        "architecture": encoding.architecture_of(job.model),
        "steps_read": job.source.steps_read,
        "plan": {"free": plan.free, "cut": plan.cut, "schedule": schedule, "seeds": plan.seeds},
    }
    arrays = {
        "start": plan.start,
        "frame": plan.frame._asdict(),
        "cleaning": {name: x for name, x in vars(plan.cleaning).items() if x is not None},
        "prior_means": {path: mean for path, (mean, _) in plan.priors.items()},
        "prior_precisions": {path: precision for path, (_, precision) in plan.priors.items()},
    }
    tensors = {f"{title}.{name}": x for title, part in arrays.items() for name, x in part.items()}
    store.keep(json.loads(json.dumps(record)), tensors)


def stored_plan(store: Checkpoint, identity: dict[str, str], asked: Schedule | None) -> Plan:
    """The file's plan, for as many steps as this call asks. Raises if it is of another fit."""
    record, tensors = store.record, store.tensors
    for change, value in identity.items():
        # Another release may draw other initial weights.
        if record["identity"][change] != value and (
            "start" not in change or record["release"] == _release()
        ):
            raise store.refusal(f"was written with {change}")
    own, schedule = record["plan"], None
    if fields := own["schedule"]:
        soap = fields.get("soap")
        typed = {"optimizer": Adam(*fields["optimizer"]), "soap": soap and Soap(*soap)}
        schedule = with_steps_of(asked, Schedule(**fields | typed))
    means, precisions = section(tensors, "prior_means"), section(tensors, "prior_precisions")
    return Plan(
        section(tensors, "start"),
        tuple(own["free"]),
        own["cut"],
        Frame(**section(tensors, "frame")),
        Cleaning(**section(tensors, "cleaning")),
        schedule,
        tuple(own["seeds"]),
        {path: (means[path], precisions[path]) for path in means},
    )


def with_steps_of(asked: Schedule | None, schedule: Schedule) -> Schedule:
    """A stored schedule with the one thing that a call may change."""
    return (
        schedule
        if asked is None
        else replace(schedule, steps=asked.steps, stop_early=asked.stop_early)
    )


def _release() -> list[str]:
    return [importlib.metadata.version("bijectors"), jax.__version__]


def _program(job: Job, plan: Plan, sample: Rows) -> Iterator[Any]:
    """Every operation and every constant of the loss and its gradient."""
    coordinates = Coordinates(job, plan, job.dtype)
    rows = coordinates.encode(sample.take(slice(2)), 1.0)
    trace = jax.make_jaxpr(jax.value_and_grad(weighted_loss, has_aux=True))
    return _contents(
        trace(coordinates.raw(plan.start), coordinates.objective, rows, jax.random.key(0))
    )


def _contents(node: Any) -> Iterator[Any]:
    if isinstance(node, core.ClosedJaxpr):
        yield from _contents(node.consts)
        node = node.jaxpr
    if isinstance(node, core.Jaxpr):
        made = (variable for equation in node.eqns for variable in equation.outvars)
        numbers = {v: i for i, v in enumerate([*node.constvars, *node.invars, *made])}

        def inputs(variables: Any) -> list[Any]:
            return [v.val if isinstance(v, core.Literal) else numbers[v] for v in variables]

        for equation in node.eqns:
            yield equation.primitive.name
            yield from _contents([inputs(equation.invars), sorted(equation.params.items())])
        yield from _contents(inputs(node.outvars))
    elif isinstance(node, list | tuple):
        for item in node:
            yield from _contents(item)
    elif isinstance(node, int | float | str | np.dtype):
        yield node
    elif hasattr(node, "__array__"):
        is_key = jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(node) if is_key else node)
