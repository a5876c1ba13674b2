import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bijectors import Affine, Exp, Inverse, Power, Reshape, Sequential, Softplus, Tanh
from distributions import (
    Exponential,
    Independent,
    Normal,
    StandardNormal,
    Transformed,
    Uniform,
    autoregressive_flow,
)
from tests.bijectors.composite.test_composition import RunningSum, ShiftByCondition

KEY = jax.random.key(0)
N = Normal(0.0, 1.0)


def test_sampling_never_inverts():
    y, log_prob = Transformed(Normal(10.0, 1.0), Tanh()).sample_and_log_prob(KEY, 100)
    x = np.asarray(Normal(10.0, 1.0).sample(KEY, 100), float)
    assert (y == 1).any()
    assert_allclose(log_prob, stats.norm(10).logpdf(x) + 2 * np.log(np.cosh(x)), rtol=1e-5)
    assert_allclose(N.log_prob(0.0) - Tanh().forward_log_det_jacobian(10.0), 17.694767, rtol=1e-6)


def test_a_batch_from_the_bijector_or_the_condition_gets_its_own_noise():
    assert len(set(Transformed(N, Affine(np.zeros(3))).sample(KEY).tolist())) == 3
    draws = Transformed(N, ShiftByCondition()).sample(KEY, condition=np.zeros((3, 2)))
    assert len(set(draws.tolist())) == 3


@pytest.mark.parametrize(
    ("bijector", "y"),
    [(Softplus(), -1.0), (Exp(), 0.0), (Sequential([Affine(), Exp(), Exp(), Affine(5.0)]), 5.5)],
)
def test_outside_the_support(bijector, y):
    score = jax.value_and_grad(lambda d, y: d.log_prob(y), (0, 1))
    value, gradients = jax.jit(score)(Transformed(N, bijector), y)
    assert value == -np.inf
    assert not np.any(jax.tree.leaves(gradients))


def test_closed_bounds_carry_over_and_rounding_does_not_lose_them():
    support = Transformed(Uniform(), Affine(shift=1.0)).support
    assert (support.low, support.high) == (1, 2)
    shift, scale = np.random.default_rng(0).normal(size=(2, 200)).astype("f4")
    d = Transformed(Uniform(), Affine(shift, scale))
    ends = d.quantile([[0.0], [1.0]])
    assert_allclose(d.log_prob(ends), np.tile(-np.log(np.abs(scale)), (2, 1)), atol=1e-6)
    assert (d.log_prob(ends + np.array([[-1e-4], [1e-4]])) == -np.inf).all()


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
@pytest.mark.parametrize(
    "build",
    [
        lambda: Transformed(N, Inverse(Tanh())),
        lambda: Transformed(Uniform(), Sequential([Affine(-0.5), Inverse(Exp())])),
        lambda: Transformed(Exponential(), Inverse(Sequential([Exp(), Affine(1.0)]))),
    ],
)
def test_a_bijector_must_take_the_whole_support(build, wrap):
    with pytest.raises(ValueError, match="would not integrate to 1"):
        wrap(build)()


def test_a_support_that_fits_up_to_rounding_is_accepted():
    d = Transformed(Uniform(0.1, 0.7), Sequential([Affine(-1 / 6, 1 / 0.6), Inverse(Tanh())]))
    assert_allclose(d.cdf(np.arctanh(0.5)), 0.5, rtol=1e-5)


def test_tails_through_a_decreasing_map():
    d, truth = Transformed(Exponential(), Power(-1.0)), stats.invgamma(1)
    assert_allclose([d.cdf(2.0), d.quantile(0.1)], [0.606531, 0.434294], rtol=2e-6)
    y = np.array([-1, 0, 0.02, 1e20, np.inf])
    assert_allclose([d.cdf(y), d.sf(y)], [truth.cdf(y), truth.sf(y)], rtol=2e-5)
    assert_allclose([d.log_cdf(1e-6), d.log_sf(1e30)], [-1e6, np.log(1e-30)], rtol=1e-5)
    assert_allclose(d.quantile(1e-30), truth.ppf(1e-30), rtol=1e-5)


def test_tails_when_the_direction_differs_across_the_batch():
    d = Transformed(Transformed(N, Exp()), Affine(0.0, [1.0, -1.0]))
    truth = stats.lognorm(1)
    assert_allclose(d.log_cdf([1e-9, -1e9]), [truth.logcdf(1e-9), truth.logsf(1e9)], rtol=1e-5)
    assert_allclose(d.quantile(1e-20), [truth.ppf(1e-20), -truth.isf(1e-20)], rtol=1e-5)


def test_gradient_at_a_fresh_sample():
    d = Transformed(StandardNormal((2,)), Affine())
    draw = d.sample(KEY)
    assert_allclose(jax.grad(d.log_prob)(draw), -draw)
    assert_allclose(jax.grad(d.log_prob)(jnp.array([1.0, 2.0])), [-1, -2])


def test_built_and_sampled_under_vmap():
    stacked = jax.vmap(lambda mean: Independent(Normal(mean, 1.0)))(jnp.zeros((4, 1)))
    draws = jax.vmap(lambda d, key: d.sample(key))(stacked, jax.random.split(KEY, 4))
    assert draws.shape == (4, 1)


def test_an_event_axis_never_broadcasts():
    with pytest.raises(ValueError, match=r"\(3,\).*\(4, 1\)"):
        StandardNormal(3).log_prob(np.zeros((4, 1)))
    with pytest.raises(ValueError, match=r"\(3,\).*\(1,\)"):
        Transformed(StandardNormal(1), Affine(np.zeros(3)))
    with pytest.raises(ValueError, match="event shape"):
        Transformed(N, RunningSum())


def test_batch_axes_of_the_base_supply_the_event_that_a_bijector_needs():
    walk = Transformed(Normal(np.zeros(2)), RunningSum())
    truth = stats.multivariate_normal(cov=[[1, 1], [1, 2]])
    assert (walk.batch_shape, walk.event_shape) == ((), (2,))
    assert_allclose(walk.log_prob([0.5, -1.0]), truth.logpdf([0.5, -1.0]), rtol=1e-6)


def test_deepcopy():
    assert_allclose(copy.deepcopy(Transformed(N, Exp())).log_prob(1.0), -0.918939, rtol=1e-6)


def test_what_is_unknown_says_so():
    with pytest.raises(NotImplementedError, match="Transformed has no formula for its mean"):
        Transformed(StandardNormal(2), Tanh()).mean()
    with pytest.raises(ValueError, match="need scalar events"):
        StandardNormal(2).cdf([0, 0])


def test_independent_moments():
    d = Independent(Normal([[0.0], [1.0]], [1.0, 2.0]))
    assert_allclose([d.mean(), d.variance()], [[[0, 0], [1, 1]], [[1, 4], [1, 4]]])
    assert_allclose(d.entropy(), [stats.norm(0, [1, 2]).entropy().sum()] * 2, rtol=1e-6)


@pytest.mark.parametrize("reshape", [True, False])
def test_an_event_of_one_number_has_a_cdf_and_a_quantile(reshape):
    flow = autoregressive_flow(KEY, 1, layers=1, hidden=(4,))
    model = Transformed(flow, Reshape((1,), ())) if reshape else flow
    assert_allclose(model.cdf(0.0), 0.5, rtol=1e-6)
    x = model.quantile([0.1, 0.7])
    assert x.shape == (2, *model.event_shape)
    assert_allclose(x.ravel(), stats.norm.ppf([0.1, 0.7]), rtol=1e-5)
