"""The fitted things that every law is run over. A new model joins by adding a line.

Only the public API is used here, so the laws can be run against any release.
"""

import functools
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bijectors as b
import distributions as d

KEY = jax.random.key(0)


@dataclass(frozen=True)
class Subject:
    """A model and data that suits it.

    Attributes:
        make: Builds the model.
        draw: `draw(rng, n)` gives rows of spread near 1, or those and their conditions.
        traits: Any of "location", "scale", "flexible", "series" and "columns", which select laws.
            With "factor", the condition's last column holds levels.
        options: Those of `fit`.
    """

    make: Callable
    draw: Callable
    traits: str = ""
    options: dict = field(default_factory=dict)

    @functools.cached_property
    def model(self):
        return self.make()

    @property
    def slack(self):
        """In nats a row: how far apart two equally good fits may score."""
        return 0.05 if "flexible" in self.traits else 2e-3

    def rows(self, rng, n):
        rows = self.draw(rng, n)
        return rows if type(rows) is tuple else (rows, None)

    def in_units(self, condition, change):
        """The condition, with `change` applied to its numbers."""
        if "factor" in self.traits:
            return np.column_stack([change(condition[:, :-1]), condition[:, -1]])
        return None if condition is None else change(condition)

    def fit(self, x, condition=None, model=None, key=KEY, **options):
        options = {"condition": condition, "progress": False} | self.options | options
        return d.fit(key, model or self.model, x, **options)

    def scores(self, model, x, condition=None):
        """The log-density of each row or step."""
        if "series" in self.traits:
            return np.asarray(model.step_log_prob(x, condition=condition), float)
        return np.asarray(model.log_prob(x, condition=condition), float)


def family(truth, start, traits=""):
    def draw(rng, n):
        return np.asarray(truth.sample(jax.random.key(rng.integers(2**31)), n), float)

    return Subject(lambda: start, draw, traits)


def banana(rng, n):
    u, v = rng.normal(size=(2, n))
    return np.column_stack([u, 0.5 * (u * u - 1) + 0.6 * v])


def given_two(rng, n):
    """Two numbers, given one that is normal and one that spans decades."""
    first, second = rng.normal(size=(2, n))
    x = banana(rng, n) * 0.5 + np.column_stack([first, 0.5 * second])
    return x, np.column_stack([first, np.exp(2 * second)])


def regression(rng, n):
    c = rng.uniform(-2, 2, (n, 2))
    return np.sin(c[:, 0]) + 0.3 * c[:, 1] + 0.5 * np.exp(0.2 * c[:, 0]) * rng.normal(size=n), c


def by_group(rng, n):
    """Each of three groups has a level and a curve of its own."""
    x, group = rng.uniform(-2, 2, n), rng.integers(3, size=n)
    return np.sin(x + group) + 0.3 * group + 0.5 * rng.normal(size=n), np.column_stack([x, group])


def series(rng, n):
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=(n, 1)), axis=0)


def with_angle(rng, n):
    angle = rng.vonmises(3.0, 4.0, n)
    return np.column_stack([angle, np.sin(angle) + 0.5 * rng.normal(size=n)])


def flow(make, draw, traits="location scale", **options):
    small = {"hidden": (32, 32), "steps": 8} if make is d.continuous_flow else SMALL
    return Subject(lambda: make(KEY, 2, **small, **options), draw, f"flexible columns {traits}")


SMALL = {"layers": 2, "hidden": (16,)}
BOTH, TWO, BOX = "location scale", {"condition_features": 2}, b.constraints.interval(0.0, 1.0)
GROUPS = pd.DataFrame({"c0": 0.0, "c1": pd.Categorical([0, 1, 2])})
SUBJECTS = {
    "Normal": family(d.Normal(0.3, 1.2), d.Normal(), BOTH),
    "Laplace": family(d.Laplace(0.3, 1.2), d.Laplace(), BOTH),
    "Logistic": family(d.Logistic(0.3, 1.2), d.Logistic(), BOTH),
    "Cauchy": family(d.Cauchy(0.3, 1.2), d.Cauchy(), BOTH),
    "StudentT": family(d.StudentT(3.0), d.StudentT(5.0), BOTH),
    "Gumbel": family(d.Gumbel(0.3, 1.2), d.Gumbel(), BOTH),
    "GEV": family(d.GeneralizedExtremeValue(0.3, 1.2, 0.1), d.GeneralizedExtremeValue(), BOTH),
    "GPD": family(d.GeneralizedPareto(0.0, 1.2, 0.1), d.GeneralizedPareto(), "scale"),
    "JohnsonSU": family(d.JohnsonSU(0.0, 1.0, 0.5, 1.2), d.JohnsonSU(), BOTH),
    "SinhArcsinhNormal": family(d.SinhArcsinhNormal(0, 1, 0.4, 1.3), d.SinhArcsinhNormal(), BOTH),
    "Exponential": family(d.Exponential(0.7), d.Exponential(), "scale"),
    "Gamma": family(d.Gamma(0.6), d.Gamma(), "scale"),
    "Weibull": family(d.Weibull(1.7), d.Weibull(), "scale"),
    "LogNormal": family(d.LogNormal(0.2, 0.7), d.LogNormal(), "scale"),
    "Beta": family(d.Beta(0.7, 2.0), d.Beta()),
    "VonMises": family(d.VonMises(3.0, 2.0), d.VonMises()),
    "Dirichlet": family(d.Dirichlet([1.0, 2.0, 4.0]), d.Dirichlet(np.ones(3)), "columns"),
    "WrappedNormal": family(
        d.WrappedNormal([1.25, 0.75, 0.0], 0.5), d.WrappedNormal([1.0, 0.0, 0.0], 1.0), "columns"
    ),
    "MultivariateNormal": Subject(
        lambda: d.MultivariateNormal(np.zeros(2), np.eye(2)), banana, f"{BOTH} columns"
    ),
    "Mixture": family(
        d.Mixture([0.3, 0.7], d.Normal([-2.0, 1.0], [0.5, 0.7])),
        d.Mixture([0.5, 0.5], d.Normal(np.zeros(2), np.ones(2))),
        BOTH,
    ),
    "Conditional": Subject(lambda: d.Conditional(KEY, d.Normal(), 2), regression, BOTH),
    "Conditional-groups": Subject(
        lambda: d.Conditional(KEY, d.Normal(), GROUPS, knots=8), by_group, f"{BOTH} factor"
    ),
    "Conditional-linear": Subject(
        lambda: d.Conditional(KEY, d.Normal(), 2, terms="linear"), regression, BOTH
    ),
    "Conditional-network": Subject(
        lambda: d.Conditional(KEY, d.Normal(), 2, terms="network"), regression, f"{BOTH} flexible"
    ),
    "coupling_flow": flow(d.coupling_flow, banana),
    "coupling_flow-given": flow(d.coupling_flow, given_two, **TWO),
    "autoregressive_flow": flow(d.autoregressive_flow, banana),
    "autoregressive_flow-given": flow(d.autoregressive_flow, given_two, **TWO),
    "continuous_flow": flow(d.continuous_flow, banana),
    "continuous_flow-given": flow(d.continuous_flow, given_two, **TWO),
    "periodic": flow(d.coupling_flow, with_angle, "", periodic=(0,)),
    "bounded": flow(d.coupling_flow, lambda rng, n: rng.beta(2, 3, (n, 2)), "", support=BOX),
    "TimeSeriesFlow": Subject(
        lambda: d.TimeSeriesFlow(KEY, 1, length=8, hidden_size=4, lags=3),
        series,
        f"{BOTH} flexible series",
    ),
}


def over(*traits, without=()):
    """Run a law over the subjects that have all of `traits`, and none of `without`."""
    chosen = []
    for name, subject in SUBJECTS.items():
        own = {*subject.traits.split(), name}
        marks = [pytest.mark.xdist_group(f"laws-{name}")]
        if own >= {*traits} and not own & {*without}:
            chosen.append(pytest.param(name, marks=marks))
    return pytest.mark.parametrize("name", chosen)


def rng_for(*words):
    """A generator of its own for each law and subject."""
    return np.random.default_rng(zlib.crc32(" ".join(words).encode()))


@dataclass(frozen=True)
class Reference:
    """A subject's fit to plain data, and its mean score on new rows."""

    x: np.ndarray
    condition: np.ndarray | None
    new: tuple
    result: d.FitResult
    score: float


@functools.cache
def reference(name):
    subject, rng = SUBJECTS[name], rng_for(name)
    x, condition = subject.rows(rng, int(rng.integers(1500, 2500)))
    with warnings.catch_warnings(action="error"):
        result = subject.fit(x, condition)
    new = subject.rows(rng, 2000)
    return Reference(x, condition, new, result, subject.scores(result.model, *new).mean())
