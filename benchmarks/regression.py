"""`Conditional` and `FitResult.interval` on simulated data, whose truth is known.

Run `python -m benchmarks.regression`, with any of the parts chart, additive, coverage and size.
"""

import argparse
import time

import jax
import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.harness import print_machine, print_table
from distributions import Conditional, GeneralizedExtremeValue, Normal, SinhArcsinhNormal, fit

KEY = jax.random.key(0)


def true_heights(age, male):
    """Heights in cm. The boys' spurt is two years later than the girls', and 13 cm larger."""
    spurt = (20 + 13 * male) * special.expit((age - 11.5 - 2 * male) / 0.9)
    median = 75 + 75 * (1 - np.exp(-age / 7)) + spurt
    return stats.norm(median, 0.04 * median)


def children(rng, rows=3000):
    table = pd.DataFrame({"age": rng.uniform(2, 18, rows), "male": rng.integers(2, size=rows)})
    height = true_heights(table["age"], table["male"]).rvs(random_state=rng)
    return table.assign(height=height, sex=np.where(table["male"], "boy", "girl"))


def chart_errors(model):
    """Those of the 97th centile, for girls and for boys at each whole age from 3 to 17."""
    age, male = np.meshgrid(np.arange(3.0, 18), [0, 1])
    asked = {"age": age, "male": male, "sex": np.where(male, "boy", "girl")}
    return model.quantile(0.97, condition=asked) - true_heights(age, male).ppf(0.97)


def chart(repeats=10):
    errors = []
    for seed in range(repeats):
        table = children(np.random.default_rng(seed))
        model = Conditional(KEY, SinhArcsinhNormal(), table[["age", "sex"]])
        model = fit(KEY, model, table["height"], condition=table, progress=False).model
        errors.append(np.abs(chart_errors(model)).max())
    header = ["largest error in the median sample", "in the worst"]
    print_table(header, [[f"{x:.1f} cm" for x in (np.median(errors), max(errors))]])


def additive_rows(rng, rows, numbers):
    """Three covariates and a group act on the location, one on the scale, and the rest on none."""
    x, group = rng.uniform(-1, 1, (numbers, rows)), rng.integers(4, size=rows)
    loc = np.sin(3 * x[0]) + (x[1:3] ** 2).sum(0) + 0.3 * group
    table = pd.DataFrame({f"x{i}": column for i, column in enumerate(x)})
    return rng.normal(loc, 0.5 * np.exp(0.3 * x[0])), table.assign(group=np.array([*"abcd"])[group])


def cost_of_interactions(rng, rows, numbers):
    """In nats a new row, beside the same model with its interactions frozen at 0."""
    (y, table), (new, given) = (additive_rows(rng, n, numbers) for n in (rows, 10_000))
    model, scores = Conditional(KEY, Normal(), table), []
    for freeze in ("interactions", ()):
        fitted = fit(KEY, model, y, condition=table, freeze=freeze, progress=False).model
        scores.append(float(fitted.log_prob(new, condition=given).mean()))
    return scores[0] - scores[1]


def additive():
    lines = []
    for rows, numbers, repeats in [(250, 2, 20), (1000, 8, 4)]:
        rng = np.random.default_rng(rows + numbers)
        costs = [cost_of_interactions(rng, rows, numbers) for _ in range(repeats)]
        lines.append([rows, numbers + 1, repeats, f"{np.mean(costs):.4f}", f"{np.max(costs):.4f}"])
    print_table(["rows", "covariates", "samples", "mean cost", "worst cost"], lines)


def covers_return_level(rng, rows, shape):
    """Whether the interval for the level that is passed once in 100 blocks holds the truth."""
    truth = stats.genextreme(-shape, 30, 5)
    result = fit(KEY, GeneralizedExtremeValue(), truth.rvs(rows, random_state=rng))
    _, low, high = result.interval(lambda model: model.quantile(0.99))
    return low < truth.ppf(0.99) < high


def covers_centiles(rng, rows, template):
    """The same for the 3rd, 50th and 97th centiles of girls' heights, at five ages."""
    age, ages, levels = (
        rng.uniform(2, 18, rows),
        np.c_[[3.0, 7, 10, 13, 17]],
        np.c_[[0.03, 0.5, 0.97]],
    )
    height = true_heights(age, 0).rvs(random_state=rng)
    result = fit(KEY, Conditional(KEY, template, 1), height, condition=age, progress=False)
    _, low, high = result.interval(lambda model: model.quantile(levels, condition=ages))
    truth = true_heights(ages[:, 0], 0).ppf(levels)
    return (low < truth) & (truth < high)


def covers_gap(rng, difference):
    """The same for the gap at one end between two lines, whose slopes differ."""
    table = pd.DataFrame({"x": rng.uniform(-1, 1, 200), "group": [*"ab"] * 100})
    y = rng.normal(table["x"] * (1 + difference * (table["group"] == "b")))
    result = fit(KEY, Conditional(KEY, Normal(), table), y, condition=table, progress=False)
    ends = {"x": 0.9, "group": ["a", "b"]}
    _, low, high = result.interval(lambda model: model.mean(condition=ends) @ np.array([-1, 1]))
    return low < 0.9 * difference < high


def coverage(repeats=40):
    lines, rng = [], np.random.default_rng(0)
    for rows, shape in [(30, 0.1), (100, -0.1)]:
        share = np.mean([covers_return_level(rng, rows, shape) for _ in range(5 * repeats)])
        lines.append([f"100-block return level, shape {shape}", rows, 5 * repeats, f"{share:.1%}"])
    shares = np.mean([covers_centiles(rng, 1000, SinhArcsinhNormal()) for _ in range(repeats)], 0)
    for name, each in zip(("3rd", "50th", "97th"), shares, strict=True):
        text = f"{each.mean():.1%} ({each.min():.0%} to {each.max():.0%} by age)"
        lines.append([f"{name} centile", 1000, repeats, text])
    for difference in (0.0, 0.6):
        share = np.mean([covers_gap(rng, difference) for _ in range(repeats)])
        lines.append([f"gap, if slopes differ by {difference}", 200, repeats, f"{share:.1%}"])
    print_table(["95% interval for", "rows", "samples", "covers"], lines)


def size():
    lines, rng = [], np.random.default_rng(0)
    for rows, numbers, levels in [(5000, 20, 4), (5000, 2, 100), (5000, 2, 990)]:
        (y, table), site = additive_rows(rng, rows, numbers), rng.integers(levels, size=rows)
        y, table["site"] = y + rng.normal(0, 0.3, levels)[site], site.astype(str)
        start = time.process_time()
        fit(KEY, Conditional(KEY, Normal(), table), y, condition=table, progress=False)
        lines.append([rows, numbers, levels + 4, f"{time.process_time() - start:.0f} s"])
    print_table(["rows", "numbers", "levels", "processor time"], lines)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chart, additive, coverage, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts])
    print_machine()
    for name in parser.parse_args().parts:
        parts[name]()
