"""Models that between them hold every class that a file can name.

`python -m tests.released.specimens` adds to the folder of the present format version those that no
older file stands for. Files that are there stay as they are: later releases have to open them.
"""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import bijectors as b
import distributions as d
from bijectors import constraints
from distributions.sampling.whitening import normal_flow
from distributions.saving.schema import VERSION
from tests.contract.catalog import Case, all_cases, evaluate, noise
from tests.released import saturated
from tests.released.fits import SMALL, data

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
        **{
            f"Transformed-{name}": Case(functools.partial(embedded, network, shape))
            for name, (network, shape) in {
                "set": (b.networks.SetEncoder, (3, 2)),
                "series": (b.networks.SeriesEncoder, (8, 2)),
                "image": (b.networks.ConvNet, (4, 4, 2)),
            }.items()
        },
        "Transformed-flattened": Case(
            lambda: d.coupling_flow(key, 2, condition_shape=(2, 2), **SMALL)
        ),
        "Transformed-angles": Case(lambda: d.coupling_flow(key, 3, periodic=(1,), **SMALL)),
        "ImageFlow": Case(
            lambda: d.image_flow(key, (8, 8, 1), levels=4, layers=1, width=2, blocks=1)
        ),
        "HubLayer": Case(hub_layer, event=(14,)),
        "ContinuousFlow": Case(lambda: d.continuous_flow(key, 2, hidden=(3,), steps=4)),
        "Conditional-network": Case(lambda: d.Conditional(key, d.Normal(), 2, terms="network")),
    }


def hub_layer():
    x, errors = noise((2, 200, 14))
    return normal_flow(np.random.default_rng(0), x, errors - x, np.float32).bijector.bijectors[0]


def embedded(network, shape):
    key = jax.random.key(0)
    embedding = network(key, 2, 2, hidden=(2,))
    return d.coupling_flow(key, 2, embedding=embedding, condition_shape=shape, **SMALL)


def fitted():
    """For each name, a function that returns a fitted model, and rows and conditions to score."""
    (u, v, w), key = data(), jax.random.key(0)
    x, decades = np.column_stack([u, u * u + v / 4]), np.exp(5 * (u + w / 2))[:, None]
    layout = d.Layout({"level": (), "shares": (constraints.simplex, (3,))})
    named = {"level": u[:4], "shares": np.array([[0.2, 0.3, 0.5]] * 4)}

    def fit(model, x):
        return d.fit(key, model, x, condition=decades, progress=False).model, x[:4], decades[:4]

    def counts():
        series = np.round(np.maximum(3 * (u + np.roll(u, 1)) - 2, 0))[:, None]
        flow = d.TimeSeriesFlow(key, 1, length=4, hidden_size=2, lags=2)
        return d.fit(key, flow, series, progress=False).model, series[:12], None

    def seasons():
        """Its days have gaps, a weekly season and a wave."""
        days = np.arange(400)
        series = np.where(w > 1.5, np.nan, u + 9 * (days % 7 == 5) + 5 * np.sin(days / 9))
        dated = pd.Series(series, pd.date_range("2020-01-01", periods=400))
        flow = d.TimeSeriesFlow(key, 1, hidden_size=2, lags=2)
        return d.fit(key, flow, dated, progress=False).model, series[:30, None], None

    def groups():
        given = {"u": u, "kind": np.where(w > 0, "naïve", "$x$")}
        model = d.Conditional(key, d.Normal(), given, knots=4)
        model = d.fit(key, model, u * np.sign(w) + v / 4, condition=given).model
        return model, v[:4], np.column_stack([u, w > 0])[:4]

    def mixed():
        table = saturated.bounded_table() | {"gaps": np.where(v > 0.5, np.nan, u)}
        density = d.fit_density(key, table, missing="keep", hidden=(4,), progress=False)
        return density, {name: column[v < 0.5][:6] for name, column in table.items()}, None

    return {
        "fitted-decades": lambda: fit(d.coupling_flow(key, 2, condition_features=1, **SMALL), x),
        "fitted-splines": lambda: fit(d.Conditional(key, d.SinhArcsinhNormal(), 1), x[:, 1]),
        "Structured": lambda: (
            d.Structured(d.MultivariateNormal(u[:3], np.eye(3)), layout),
            named,
            None,
        ),
        "fitted-named": lambda: (
            d.fit(key, d.Conditional(key, d.Normal(), 2), v, condition={"u": u, "w": w}).model,
            v[:4],
            np.column_stack([u, w])[:4],
        ),
        "fitted-groups": groups,
        "fitted-trend": lambda: fit(
            d.coupling_flow(key, 2, condition_features=1, **SMALL),
            np.column_stack([np.log(decades[:, 0]) + v, np.sinh(3 * v)]),
        ),
        "fitted-link": lambda: fit(
            d.coupling_flow(key, 2, condition_features=1, support=constraints.positive, **SMALL),
            np.column_stack([9 + u + w / 2 + v / 100, np.exp(w * np.exp(u / 2 + w / 4))]),
        ),
        "fitted-default": lambda: fit(d.autoregressive_flow(key, 2, condition_features=1), x),
        "fitted-angles": lambda: fit(
            d.coupling_flow(key, 2, periodic=(0,), condition_features=1, **SMALL), x
        ),
        "fitted-continuous": lambda: fit(
            d.continuous_flow(key, 2, hidden=(4,), condition_features=1), x
        ),
        "fitted-counts": counts,
        "fitted-seasons": seasons,
        "TableDensity-mixed": mixed,
        "TableDistribution3": lambda: (
            d.fit_density(key, x, hidden=(3,), progress=False).distribution,
            x[:4],
            None,
        ),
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
    if isinstance(model, d.Structured):
        return [model.log_prob({name: np.float32(values) for name, values in x.items()})]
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
        path = folder / f"{name}.safetensors"
        stored = (d.load(old, classes=CLASSES) for old in FOLDER.glob(f"*/{path.name}"))
        if not path.exists() and jax.tree.structure(case.model) not in map(
            jax.tree.structure, stored
        ):
            write(path, case.model, case.x, case.condition)
    for name, (make, x, condition) in saturated.models().items():
        if not any(FOLDER.glob(f"*/{name}.safetensors")):
            write(folder / f"{name}.safetensors", make(), x, condition)
    for name, make in fitted().items():
        if not (path := folder / f"{name}.safetensors").exists():
            write(path, *make())
    if not (path := folder / "TableDensity.safetensors").exists():
        options = {"given": ["kind", "dose"], "supports": {"count": constraints.positive}}
        model = d.fit_density(jax.random.key(0), table(), members=1, hidden=(3,), **options)
        write(path, model, {name: column[:4] for name, column in table().items()}, None)
    if not (path := folder / "TableDensity-supports.safetensors").exists():
        write(path, saturated.bounded_density(), saturated.bounded_table(), None)


if __name__ == "__main__":
    main()
