"""Mixtures, and the linear map inside a table density."""

import bijectors as b
import distributions as d
from distributions.table.regression import Regression
from tests.contract.catalog import Case

CASES = {
    "Mixture": Case(lambda: d.Mixture([0.3, 0.7], d.Normal([-1.0, 2.0], [1.0, 0.5]))),
    "Mixture-sequence": Case(
        lambda: d.Mixture([0.3, 0.7], [d.Exponential(), d.Transformed(d.Normal(), b.Exp())])
    ),
    "Regression": Case(
        lambda: Regression([1.0, 2.0], [[0.5], [-1.0]], [[0.3, 2.0], [1.0, 0.0]]), event=(2,)
    ),
}
