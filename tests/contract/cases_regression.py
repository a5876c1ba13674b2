"""Distributional regression."""

import jax

import distributions as d
from tests.contract.catalog import Case

CASES = {
    "Conditional": Case(
        lambda: d.Conditional(
            jax.random.key(0),
            d.Logistic([0.0, 1.0], 2.0),
            2,
            terms={"loc": "linear", "scale": "spline"},
            knots=4,
        )
    ),
}
