"""Table densities with every kind of column, stored with their answers.

`python -m tests.released.tables` adds those that the present format version lacks.
"""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import distributions as d
from bijectors import constraints
from distributions.saving.schema import VERSION

FOLDER = Path(__file__).parent / "tables"
KEY = jax.random.key(0)


def times(rng, rows):
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D")
    late = pd.to_timedelta(rng.integers(0, 10**6, rows), "s")
    table = {
        "day": day,
        "paid": day.tz_localize("Europe/Oslo") + late,
        "wait": pd.to_timedelta(rng.poisson(40, rows), "min"),
        "size": pd.Categorical(rng.choice(["S", "M", "L"], rows), ["S", "M", "L", "XL"], True),
    }
    return pd.DataFrame(table), {}


def masses(rng, rows):
    u, v = rng.normal(size=(2, rows))
    visits, calls = rng.poisson(np.exp(1 + u / 2)), rng.poisson(9, rows)
    table = {
        "claim": (u > 0.3) * np.exp(v),
        "price": np.exp(2 + 0.7 * u).round(2),
        "stars": (2 * (4 + v)).round().clip(1, 10) / 2,
        "level": rng.choice([0, 3.258, 4.615], rows),
        "visits": visits.astype(np.int16),
        "calls": calls,
        "contacts": visits + calls,
    }
    return pd.DataFrame(table), {"supports": {"price": constraints.positive}}


def gaps(rng, rows):
    u, v, w = rng.normal(size=(3, rows))
    far = rng.random(rows) < 0.4
    table = pd.DataFrame(
        {
            "x": u + 12 * far,
            "y": np.float32(u * u + v / 2 - 9 * far),
            "code": pd.array(rng.choice([301, 1804, 5001], rows), "Int64"),
            "member": pd.array(u + w > 0, "boolean"),
            "town": np.where(v > 0, "Bodø", "Oslo"),
            "age": 40 + 10 * w,
        }
    )
    options = {"given": ["town", "age"], "categorical": "code", "missing": "keep"}
    return table.mask(rng.random(table.shape) < 0.15), options


def numbers(values):
    """Anything that a density returns, as a list that JSON can hold."""
    values = pd.Series(np.ravel(values) if isinstance(values, np.ndarray) else values)
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
    return (values.dt.total_seconds() if values.dtype.kind == "m" else values).tolist()


def answers(density, rows):
    """What a density says of some complete rows, and of the same rows with gaps."""
    hidden = np.add.outer(np.arange(len(rows)), np.arange(rows.shape[1])) % 3 == 0
    holed = rows.mask(hidden)
    value, condition = density.standardize(rows)
    found = {
        "log_prob": density.log_prob(rows),
        "marginal": density.log_prob(holed, missing="marginalize"),
        "distribution": np.asarray(density.distribution.log_prob(value, condition=condition)),
    }
    filled = density.impute(KEY, holed, method="mean")
    for name in density.columns:
        prediction = density.predict(holed, name)
        found |= {
            f"{name}: filled": filled[name],
            f"{name}: score": prediction.log_prob(rows[name]),
        }
        if rows[name].dtype != "category":
            found[f"{name}: mean"] = prediction.mean()
            found[f"{name}: quantiles"] = prediction.quantile([0.1, 0.5, 0.9])
            found[f"{name}: cdf"] = prediction.cdf(rows[name])
    return {name: numbers(values) for name, values in found.items()}


def main():
    folder = FOLDER / f"version_{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for make in (times, masses, gaps):
        if (path := folder / f"{make.__name__}.safetensors").exists():
            continue
        table, options = make(np.random.default_rng(0), 400)
        density = d.fit_density(KEY, table, members=2, hidden=(4, 4), progress=False, **options)
        rows = table.dropna()[:6].reset_index(drop=True)
        d.save(path, density)
        rows.to_parquet(path.with_suffix(".parquet"))
        path.with_suffix(".json").write_text(json.dumps(answers(density, rows)) + "\n")


if __name__ == "__main__":
    main()
