"""Composites and families. A name is the class's, then optionally a dash and a variant."""

import jax.numpy as jnp

import bijectors as b
import distributions as d
from tests.contract.catalog import Case

CASES = {
    "Sequential": Case(lambda: b.Sequential([b.Exp(), b.Affine(5.0, [-2.0, 3.0])])),
    "Inverse": Case(lambda: b.Inverse(b.Sigmoid(-1.0, 2.0))),
    "Blockwise": Case(lambda: b.Blockwise([b.Affine([1.0, 2.0]), b.Exp()], [2, 1]), event=(3,)),
    "Lambda": Case(lambda: b.Lambda(decreasing), saves=False),
    "StandardNormal": Case(lambda: d.StandardNormal((3,))),
    "Normal": Case(lambda: d.Normal([0.0, 1.0], 2.0)),
    "Logistic": Case(lambda: d.Logistic(1.0, 2.0)),
    "Laplace": Case(lambda: d.Laplace(1.0, 2.0)),
    "StudentT": Case(lambda: d.StudentT(4.0, 1.0, 2.0)),
    "Uniform": Case(lambda: d.Uniform(-1.0, [2.0, 3.0])),
    "Exponential": Case(lambda: d.Exponential(2.0)),
    "LogNormal": Case(lambda: d.LogNormal(0.5, [0.5, 1.0])),
    "Gamma": Case(lambda: d.Gamma([0.6, 4.0], 2.0)),
    "Beta": Case(lambda: d.Beta([0.8, 4.0], 2.0)),
    "Weibull": Case(lambda: d.Weibull([0.8, 3.0], 2.0)),
    "Gumbel": Case(lambda: d.Gumbel(1.0, 4.0)),
    "GeneralizedExtremeValue": Case(lambda: d.GeneralizedExtremeValue(1.0, 4.0, [-0.3, 0.2])),
    "GeneralizedPareto": Case(lambda: d.GeneralizedPareto(1.0, 2.0, [-0.4, 0.1])),
    "Cauchy": Case(lambda: d.Cauchy(1.0, 2.0)),
    "JohnsonSU": Case(lambda: d.JohnsonSU(1.0, 2.0, 0.5, 0.7)),
    "VonMises": Case(lambda: d.VonMises([0.0, 2.5], 3.0)),
    "Dirichlet": Case(lambda: d.Dirichlet([[0.8, 2.0, 3.0], [5.0, 1.5, 1.0]])),
    "Truncated": Case(lambda: d.Truncated(d.Normal(), [-1.0, 2.0], [0.5, jnp.inf])),
    "CDF": Case(lambda: d.CDF(d.Weibull([1.5, 1.0], 4.0))),
    "Independent": Case(lambda: d.Independent(d.Exponential([1.0, 2.0, 3.0]))),
    "Mixture": Case(lambda: d.Mixture([0.3, 0.7], d.Normal([-1.0, 2.0], [1.0, 0.5]))),
    "Mixture-sequence": Case(
        lambda: d.Mixture([0.3, 0.7], [d.Exponential(), d.Transformed(d.Normal(), b.Exp())])
    ),
    "Transformed": Case(
        lambda: d.Transformed(d.Normal(), b.Sequential([b.Exp(), b.Affine(5.0, [-2.0, 3.0])]))
    ),
}


def decreasing(x):
    return -x - jnp.sin(x) / 2
