"""What every distribution computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from distributions import Distribution
from distributions.testing import check_distribution
from tests.contract.catalog import over

distributions = over(lambda cls: issubclass(cls, Distribution))
KEY = jax.random.key(0)


@distributions
def test_samples_are_in_the_support_scored_alike_and_independent(case):
    model = case.model
    condition = None if case.condition is None else np.stack([case.condition] * 2)
    if condition is not None:
        condition = np.expand_dims(condition, tuple(range(1, 1 + len(model.batch_shape))))

    @jax.jit
    def run(model):
        x, log_prob = model.sample_and_log_prob(KEY, 300, condition=condition)
        return x, log_prob, model.log_prob(x, condition=condition), model.support.contains(x)

    x, log_prob, scored, inside = jax.device_get(run(model))
    batch = (300, *(() if condition is None else (2,)), *model.batch_shape)
    assert (x.shape, x.dtype) == (batch + model.event_shape, model.dtype)
    assert log_prob.shape == inside.shape == batch
    assert inside.all()
    assert_allclose(scored, log_prob, rtol=1e-3, atol=1e-3)
    members = x.reshape(300, np.prod(batch[1:], dtype=int), -1)[..., -1]
    correlation = np.atleast_2d(np.corrcoef(members.argsort(0).argsort(0), rowvar=False))
    assert np.abs(correlation - np.eye(len(correlation))).max() < 0.25


@distributions
def test_sample_can_be_jitted_as_a_method_and_follows_the_parameters_dtype(case):
    model, condition = case.model, case.condition
    drawn = jax.jit(model.sample).eval_shape(KEY, condition=condition)
    assert drawn.shape == model.batch_shape + model.event_shape

    def in_half(model):
        half = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), model)
        x, log_prob = half.sample_and_log_prob(KEY, (0, 2), condition=condition)
        assert (x.shape[:2], x.dtype, log_prob.dtype) == ((0, 2), half.dtype, np.float32)

    jax.eval_shape(in_half, model)
    with pytest.raises(ValueError, match="sample_shape"):
        model.sample(KEY, -1, condition=condition)
    with pytest.raises(TypeError, match="random key"):
        model.sample(100, condition=condition)


@distributions
@pytest.mark.slow
def test_outside_the_support_is_minus_infinity_with_zero_gradients(case):
    model = case.model

    @jax.jit
    def run(model, x, of_outside):
        def score(model, x):
            log_prob = model.log_prob(x, condition=case.condition)
            outside = ~model.support.contains(x)
            return jnp.where(outside == of_outside, log_prob, 0).sum(), (log_prob, outside)

        return jax.grad(score, (0, 1), has_aux=True)(model, x)

    x = case.x.copy()
    x[0], x[1], x[2] = np.inf, -8, 8
    gradients, (log_prob, outside) = jax.device_get(run(model, x, True))
    assert outside[0].all()
    assert np.array_equal(log_prob == -np.inf, outside)
    assert all((leaf == 0).all() for leaf in jax.tree.leaves(gradients))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run(model, x, False)[0]))
    x[0] = np.nan
    with_nan = np.asarray(run(model, x, False)[1][0])
    assert np.isnan(with_nan[0]).all()
    assert np.array_equal(with_nan[1:], log_prob[1:])


@distributions
@pytest.mark.slow
def test_density_draws_tails_and_moments_agree(case):
    check_distribution(case.model, condition=case.condition)
