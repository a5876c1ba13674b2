"""Time series and hyperbolic space."""

import jax

import bijectors as b
import distributions as d
from tests.contract.catalog import Case

CASES = {
    "Recurrent": Case(
        lambda: b.Recurrent(jax.random.key(0), 1, cell="milstm", hidden_size=3), event=(3, 1)
    ),
    "TimeSeriesFlow": Case(
        lambda: d.TimeSeriesFlow(
            jax.random.key(0), 2, length=3, hidden_size=3, condition_features=1, lags=2
        )
    ),
    "LorentzExpMap": Case(lambda: b.LorentzExpMap([1.5, 1.0, -0.5]), event=(2,)),
    "LorentzToPoincare": Case(b.LorentzToPoincare, event=(3,)),
    "WrappedNormal": Case(lambda: d.WrappedNormal([1.5, 1.0, -0.5], [0.5, 0.8])),
}
