import functools
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from tests.bijectors.neural.helpers import TRANSFORMERS, assert_finite, key, moved, noise

inverse_autoregressive_flow = functools.partial(d.autoregressive_flow, fast="sample")
pytestmark = pytest.mark.filterwarnings("ignore::distributions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (d.coupling_flow, "spline"),
        (d.coupling_flow, "sinh-arcsinh"),
        (d.autoregressive_flow, "sequential"),
        (inverse_autoregressive_flow, "affine"),
    ],
)
@pytest.mark.slow
def test_a_flow_fitted_in_odd_units_beats_a_gaussian_and_integrates_to_one(make, name):
    z, center, scale = noise(1000, 2), np.array([500.0, -0.02]), np.array([30.0, 1e-3])
    data = center + scale * np.stack([z[:, 0], 0.5 * z[:, 0] ** 2 + 0.5 * z[:, 1]], -1)
    flow = make(key(), 2, layers=2, transformer=TRANSFORMERS[name](), hidden=(16,))
    flow = d.fit(key(), flow, data, steps=600, progress=False).model

    # Cells that widen towards the tails.
    edges = np.sinh(np.linspace(-4, 4, 501))
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    grid = center + scale * np.stack(np.meshgrid(middles, middles), -1).reshape(-1, 2)
    on_data, on_grid = np.split(np.asarray(flow.log_prob(np.concatenate([data, grid]))), [1000])
    assert_allclose(np.exp(on_grid) @ np.outer(widths, widths).ravel() * scale.prod(), 1, atol=2e-3)
    gaussian = -0.5 * np.linalg.slogdet(2 * np.pi * np.e * np.cov(data.T))[1]
    assert on_data.mean() > gaussian + 0.15


@pytest.mark.slow
def test_a_condition_may_be_in_any_units():
    z = noise(1000, 2)
    condition, data = 1000 + 50 * z[:, :1], z[:, :1] + 0.2 * z[:, 1:]
    flow = d.coupling_flow(
        key(), 1, layers=1, transformer=b.Affine(), hidden=(16,), condition_features=1
    )
    flow = d.fit(key(), flow, data, condition=condition, steps=1500, progress=False).model
    truth = stats.norm.logpdf(0.2 * z[:, 1], scale=0.2).mean()
    assert abs(flow.log_prob(data, condition=condition).mean() - truth) < 0.05


@pytest.mark.parametrize(
    ("make", "scale"), [(d.coupling_flow, 2**2), (inverse_autoregressive_flow, 2**4)]
)
def test_a_fresh_flow_is_its_base_through_its_transformers(make, scale):
    loc, x = np.arange(6.0), noise(3, 6)
    flow = make(key(), 6, layers=4, transformer=b.Affine(0, 2), hidden=(), base=d.Laplace(loc))
    expected = stats.laplace.logpdf(x, scale * loc, scale).sum(-1)
    assert_allclose(flow.log_prob(x), expected, rtol=1e-6)


def test_coupling_layers_part_every_two_features():
    stack = d.coupling_flow(key(), 8, hidden=(), transformer=b.Affine()).bijector.bijectors[0]
    order, kept = np.arange(8), []
    for permutation in stack.permutations.array.reshape(5, 8):
        kept.append(set(order[:4]))
        order = order[permutation]
    assert not kept[0] & kept[1]
    assert all(any(len({i, j} & k) == 1 for k in kept) for i, j in itertools.combinations(order, 2))


@pytest.mark.parametrize("name", ["affine", "spline"])
def test_five_layers_score_points_a_million_deviations_out(name):
    flow = d.autoregressive_flow(key(), 3, transformer=TRANSFORMERS[name](), hidden=(8,))
    score = jax.jit(jax.value_and_grad(lambda flow, x: flow.log_prob(x).mean(), (0, 1)))
    for amount in (0.3, 1e3):
        assert_finite(score(moved(flow, amount), noise(8, 3) * np.float32([1e6, 1, -1e6])))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layers": 0}, "layers must be a positive integer"),
        ({"fast": "both"}, "fast must be"),
        ({"fast": "sample", "transformer": b.Exp()}, "transformer Exp must map the reals"),
        ({"base": d.StandardNormal((3,))}, r"event shape \(2,\)"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        d.autoregressive_flow(key(), 2, hidden=(), **arguments)
