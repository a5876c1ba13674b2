"""The units in which `fit` has a network read its condition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from bijectors.neural.conditions import ConditionUnits
from tests.bijectors.neural.helpers import key

RNG = np.random.default_rng(0)
Z = RNG.normal(size=4000)


def standardised(column):
    units = ConditionUnits.of_width(1).fitted(column[:, None], np.ones(len(column)))
    return units, np.asarray(units(jnp.asarray(column[:, None])), float)[:, 0]


LONG_TAILED = {
    "decades": np.exp(4 * Z),
    "negative": -np.exp(3 * Z),
    "shifted": 1000 + np.exp(2 * Z),
    "tiny": 1e-12 * np.exp(3 * Z),
    "both tails": np.sinh(4 * Z),
    "cauchy": stats.cauchy.ppf(stats.norm.cdf(Z)),
    "pareto": stats.pareto.ppf(stats.norm.cdf(Z), 0.7),
    "outliers": np.where(Z > 3.3, 1e7, Z),
    "counts": np.round(np.exp(2 + 2 * Z)),
}


@pytest.mark.parametrize("name", LONG_TAILED)
def test_a_long_tail_is_drawn_in_and_the_order_is_kept(name):
    column = LONG_TAILED[name]
    seen = standardised(column)[1]
    assert_allclose([seen.mean(), seen.std()], [0, 1], atol=1e-3)
    assert stats.iqr(seen) > 0.8  # A normal column has 1.35, and these had under 0.2.
    assert (np.diff(seen[np.argsort(column)]) > -1e-6).all()


@pytest.mark.parametrize(
    "column",
    [5 + 2 * Z, stats.norm.cdf(Z), 1.0 * (Z > 2), np.round(Z), Z + 20 * (RNG.random(4000) < 0.5)],
    ids=["normal", "uniform", "rare-flag", "levels", "clusters"],
)
def test_an_ordinary_column_is_only_centred_and_scaled(column):
    units, seen = standardised(column)
    assert not units.warp.active.any()
    assert_allclose(seen, stats.zscore(column), atol=1e-5)


@pytest.mark.slow
def test_a_posterior_given_a_condition_that_spans_decades(tmp_path):
    rng = np.random.default_rng(1)
    theta = rng.normal(0, 4, (5000, 1))
    x = np.exp(rng.normal(theta, 0.3))
    flow = d.coupling_flow(key(), 1, condition_features=1)
    model = d.fit(key(), flow, theta, condition=x, progress=False).model

    observed = np.array([[1e-3], [1.0], [1e3]])
    draws = np.asarray(model.sample(key(), 4000, condition=observed))[..., 0]
    shrink = 4**2 / (4**2 + 0.3**2)  # The conjugate normal's.
    assert_allclose(draws.mean(0), shrink * np.log(observed[:, 0]), atol=0.12)
    # By quantiles: a spline is the identity at its bound, so a draw in thousands lands far out.
    low, high = np.quantile(draws, stats.norm.cdf([-2, 2]), axis=0)
    assert_allclose((high - low) / 4, 0.3 * shrink**0.5, atol=0.05)
    best = stats.norm(shrink * np.log(x), 0.3 * shrink**0.5).logpdf(theta).mean()
    assert_allclose(model.log_prob(theta, condition=x).mean(), best, atol=0.02)
    d.save(tmp_path / "flow", model)
    assert_allclose(
        d.load(tmp_path / "flow").sample(key(), 4000, condition=observed)[..., 0], draws
    )


class Wrapper(b.Bijector):
    """A user's bijector that hands `change(condition)` to a layer."""

    inner: b.Bijector
    change: object = b.static()

    event_ndims_in = 1
    condition_shape = (1,)

    def _forward_and_log_det(self, x, condition):
        return self.inner.forward_and_log_det(x, condition=self.change(condition))

    def _inverse_and_log_det(self, y, condition):
        return self.inner.inverse_and_log_det(y, condition=self.change(condition))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:fit. not converged")
def test_only_a_layer_that_sees_the_raw_condition_gets_its_units():
    def layer():
        return b.Coupling(key(), 1, hidden=(4,), condition_features=1)

    members = [
        Wrapper(layer(), jnp.sin),
        Wrapper(b.Scan([layer(), layer()]), lambda c: c - 1000),
        Wrapper(layer(), lambda c: c),
        Wrapper(b.Scan([layer(), layer()]), lambda c: c),
        layer(),
    ]
    flow = d.Transformed(d.StandardNormal((1,)), b.Sequential(members))
    condition = 1000 + Z[:400, None]
    result = d.fit(key(), flow, np.sin(condition), condition=condition, steps=1, progress=False)
    units = jax.tree.leaves(result.model, lambda node: isinstance(node, ConditionUnits))
    centers = [np.mean(node.center) for node in units if isinstance(node, ConditionUnits)]
    assert_allclose(centers, [0, 0, 1000, 1000, 1000], atol=0.2)
