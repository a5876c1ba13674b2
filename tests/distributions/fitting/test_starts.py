"""Models start on their data, whatever its units and whatever bijectors follow the last shift."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import bijectors as b
import distributions as d
from bijectors import constraints

KEY = jax.random.key(0)
SMALL = {"layers": 1, "hidden": (8,), "transformer": b.Affine()}
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")


class OwnGumbel(d.Distribution):
    loc: jax.Array = b.param(default=0.0)
    scale: jax.Array = b.param(constraints.positive, default=1.0)

    def _log_prob(self, value, condition):
        z = (value - self.loc) / self.scale
        return -z - jnp.exp(-z) - jnp.log(self.scale)

    def _sample(self, key, shape, dtype, condition):
        return self.loc + self.scale * jax.random.gumbel(key, shape, dtype)


class GumbelWithRoles(d.Distribution):
    peak: jax.Array = b.param(default=0.0, role="location")
    width: jax.Array = b.param(constraints.positive, default=1.0, role="scale")

    def _log_prob(self, value, condition):
        z = (value - self.peak) / self.width
        return -z - jnp.exp(-z) - jnp.log(self.width)

    def _sample(self, key, shape, dtype, condition):
        return self.peak + self.width * jax.random.gumbel(key, shape, dtype)


@pytest.mark.parametrize(("loc", "scale"), [(-200, 1), (3e6, 1e4), (1e-6, 1e-8)])
def test_a_family_with_roles_is_fitted_in_any_units(loc, scale):
    z = np.random.default_rng(0).gumbel(size=500)
    result = d.fit(KEY, GumbelWithRoles(), loc + scale * z)
    found = (float(result.model.peak) - loc) / scale, float(result.model.width) / scale
    np.testing.assert_allclose(found, stats.gumbel_r.fit(z), atol=2e-4)


def test_without_roles_the_start_is_blamed():
    x = np.random.default_rng(0).gumbel(-200, size=500)
    with pytest.raises(ValueError, match=r"starting model.*500 of 500 rows.*role="):
        d.fit(KEY, OwnGumbel(), x)
    assert d.fit(KEY, OwnGumbel(-199.0), x).converged


@pytest.mark.slow
def test_a_wide_flow_starts_near_the_entropy():
    x, new = np.random.default_rng(0).standard_normal((2, 10_000, 1100), np.float32)
    flow = d.coupling_flow(KEY, 1100, **SMALL)
    with pytest.warns(d.ConvergenceWarning, match="after 1 steps"):
        start = d.fit(KEY, flow, x, optimizer=optax.sgd(0.0), steps=1, progress=False).model
    entropy = 1100 * stats.norm.entropy()
    assert -float(start.log_prob(new[:1000]).mean()) == pytest.approx(entropy, abs=3)


@pytest.mark.parametrize(
    ("outer", "forward", "log_det"),
    [(b.Exp(), np.exp, lambda u: u), (b.Sinh(), np.sinh, lambda u: np.log(np.cosh(u)))],
    ids=["Exp", "Sinh"],
)
@pytest.mark.slow
def test_a_flow_is_placed_through_outer_bijectors(outer, forward, log_det):
    u, v = np.random.default_rng(0).normal(size=(2, 2000))
    inner = 3 + 1e-4 * np.column_stack([u, u * u + v / 2])
    flow = d.coupling_flow(KEY, 2, **SMALL | {"layers": 2})
    plain = d.fit(KEY, flow, inner, progress=False)
    mapped = d.fit(KEY, d.Transformed(flow, outer), forward(inner), progress=False)
    expected = float(plain.model.log_prob(inner).mean()) - log_det(inner).sum(1).mean()
    assert mapped.model.log_prob(forward(inner)).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_a_mapped_series_is_fitted_as_a_series():
    logs = np.cumsum(np.random.default_rng(0).normal(0, 0.01, (300, 1)), 0)
    flow = d.TimeSeriesFlow(KEY, 1, length=16, hidden_size=4)
    with pytest.warns() as plain_warnings:
        plain = d.fit(KEY, flow, logs, steps=20, progress=False)
    with pytest.warns() as warnings:
        mapped = d.fit(KEY, d.Transformed(flow, b.Exp()), np.exp(logs), steps=20, progress=False)
    assert len(warnings) == len(plain_warnings)
    for ours, theirs in zip(*map(jax.tree.leaves, (mapped.model.base, plain.model)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-2, atol=1e-3)


@pytest.mark.slow
def test_the_parameters_that_move_a_support_are_named():
    spline = b.RationalQuadraticSpline.identity(4, bound=1.0)
    layers = [
        b.Coupling(KEY, 2, transformer=spline, hidden=(4,)),
        b.Affine(np.zeros(2), np.ones(2)),
    ]
    model = d.Transformed(
        d.Independent(d.Uniform(-np.ones(2), np.ones(2)), 1), b.Sequential(layers)
    )
    x = np.random.default_rng(0).uniform(-0.99, 0.99, (1000, 2))
    with pytest.raises(ValueError, match=r"support moves with .*bijectors\.1\.shift"):
        d.fit(KEY, model, x, steps=200, progress=False)
    result = d.fit(KEY, model, x, freeze="bijector.bijectors.1", progress=False)
    assert result.skipped_steps == 0
