"""Models that between them hold every class that a file can name.

`python -m tests.released.specimens` adds the missing ones to the folder of the
present format version. Files that are there stay as they are: later releases have to open them.
"""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import bijectors as b
import distributions as d
from bijectors import constraints
from distributions.saving.schema import VERSION
from tests.contract.catalog import Case, all_cases, evaluate, noise
from tests.released import saturated

FOLDER = Path(__file__).parent / "models"


class OwnNetwork(b.Module):
    """A user's class, with the kinds of static field that no class of the library has."""

    weight: jax.Array = b.param()
    regions: tuple = b.static(default=(constraints.interval(0.0, np.inf), constraints.simplex))

    def __call__(self, x):
        return jnp.tanh(self.weight @ x)


CLASSES = [OwnNetwork, saturated.OwnTransformer]


def own_network(key, n_in, n_out):
    return OwnNetwork(jax.random.normal(key, (n_out, n_in)))


def recurrent(cell):
    return b.Recurrent(jax.random.key(0), 1, cell=cell, hidden_size=2)


def cases():
    key = jax.random.key(0)
    return {name: case for name, case in all_cases().items() if case.saves} | {
        **{
            f"Recurrent-{cell}": Case(functools.partial(recurrent, cell), event=(3, 1))
            for cell in ("rnn_tanh", "rnn_relu", "lstm")
        },
        "biject_to-less_than": Case(lambda: b.biject_to(constraints.less_than(2.0))),
        "biject_to-ball": Case(lambda: b.biject_to(constraints.ball), event=(2,)),
        "biject_to-hyperboloid": Case(lambda: b.biject_to(constraints.hyperboloid), event=(2,)),
        "Coupling-own_network": Case(lambda: b.Coupling(key, 2, conditioner=own_network), (2,)),
        "Transformed-coupling_flow": Case(lambda: d.coupling_flow(key, 3, layers=2, hidden=(2,))),
    }


def table():
    u, v = noise((2, 60)).astype(float)
    return {
        "time": 1.7e9 + 10 * u,
        "count": np.round(np.exp(1 + v)),
        "kind": np.where(u + v > 0, "naïve", "$x$"),
        "dose": v - u,
    }


def outputs(model, x, condition):
    if isinstance(model, d.TableDensity):
        return [model.log_prob(x)]
    condition = None if condition is None else np.float32(condition)
    return jax.jit(evaluate)(model, np.float32(x), condition)


def write(path, model, x, condition):
    d.save(path, model)
    record = {"x": x, "condition": condition, "outputs": outputs(model, x, condition)}
    text = json.dumps(record, default=lambda array: np.asarray(array).tolist())
    path.with_suffix(".json").write_text(text + "\n")


def main():
    folder = FOLDER / f"version_{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, case in cases().items():
        if not (path := folder / f"{name}.safetensors").exists():
            write(path, case.model, case.x, case.condition)
    for name, (make, x, condition) in saturated.models().items():
        if not (path := folder / f"{name}.safetensors").exists():
            write(path, make(), x, condition)
    if not (path := folder / "TableDensity.safetensors").exists():
        options = {"given": ["kind", "dose"], "supports": {"count": constraints.positive}}
        model = d.fit_density(jax.random.key(0), table(), members=1, hidden=(3,), **options)
        write(path, model, {name: column[:4] for name, column in table().items()}, None)
    if not (path := folder / "TableDensity-supports.safetensors").exists():
        write(path, saturated.bounded_density(), saturated.bounded_table(), None)


if __name__ == "__main__":
    main()
