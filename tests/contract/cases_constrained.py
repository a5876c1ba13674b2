"""Constrained bijectors and the multivariate normal."""

import bijectors as b
import distributions as d
from tests.contract.catalog import Case

CASES = {
    "StickBreaking": Case(b.StickBreaking, event=(3,)),
    "Ordered": Case(b.Ordered, event=(3,)),
    "LowerCholesky": Case(b.LowerCholesky, event=(3,)),
    "CorrCholesky": Case(b.CorrCholesky, event=(3,)),
    "MultivariateNormal": Case(
        lambda: d.MultivariateNormal([[0.0, 1.0], [2.0, 3.0]], [[1.0, 0.0], [0.5, 2.0]])
    ),
}
