"""Valid calls pass under the settings that users turn on to find their own mistakes."""

import contextlib
import math

import jax
import numpy as np
import pytest

import bijectors as b
import distributions as d
from tests.contract.catalog import evaluate, over, total

bijectors = over(lambda cls: issubclass(cls, b.Bijector))
distributions = over(lambda cls: issubclass(cls, d.Distribution))


@bijectors
def test_no_rank_is_promoted(case):
    model, x, condition = case.model, case.x, case.condition
    one = x[(0,) * len(case.batch)]

    def run(model, x):
        y = model.forward(x, condition=condition)
        inside = model.domain.contains(x), model.codomain.contains(y)
        return (
            jax.grad(total, (0, 1))(model, x, condition)[1],
            *inside,
            evaluate(model, one, condition),
        )

    with jax.numpy_rank_promotion("raise"):
        gradient, *inside, single = jax.eval_shape(run, model, x[None])
    assert gradient.shape == (1, *x.shape)
    assert [mask.shape for mask in inside] == [(1, *case.batch)] * 2
    assert single[1].shape == model.batch_shape


@bijectors
@pytest.mark.slow
def test_no_step_makes_a_nan(case):
    arguments = case.model, case.x, case.condition
    with jax.debug_nans(True), jax.disable_jit():
        results = evaluate(*arguments)
    assert all(np.isfinite(result).all() for result in results)


@bijectors
@pytest.mark.slow
def test_no_step_makes_a_nan_at_special_points(case):
    if case.event:
        pytest.skip("its points are not single numbers")
    check_special_points(case.model, case.x.shape, case.condition)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "value"), [(b.BoxCox, 0.0), (b.YeoJohnson, 0.0), (b.YeoJohnson, 2.0), (b.LambertW, 0.0)]
)
def test_no_step_makes_a_nan_at_special_parameters(cls, value):
    check_special_points(cls(value), (4,), None)


def check_special_points(model, shape, condition):
    """Branches that are computed and then discarded go wrong at zero and far out."""
    for point in (0.0, 1e-30, 1.0, -1.0, 200.0, -200.0, 1e30, -1e30):
        x = np.full(shape, point, np.float32)
        for region, method in (
            (model.domain, model.forward_and_log_det),
            (model.codomain, model.inverse_and_log_det),
        ):
            if np.all(region.contains(x)):
                with jax.debug_nans(True), jax.disable_jit():
                    assert not np.isnan(method(x, condition=condition)).any()


def every_method(model, x, condition):
    """All that a distribution answers at the points `x`, by name."""
    key = jax.random.key(0)
    found = {
        "log_prob": model.log_prob(x, condition=condition),
        "sample": model.sample(key, 2, condition=condition),
        "sample_and_log_prob": model.sample_and_log_prob(key, 2, condition=condition),
    }
    if math.prod(model.event_shape) == 1:
        with contextlib.suppress(NotImplementedError):
            for name in ("cdf", "log_sf"):
                found[name] = getattr(model, name)(x, condition=condition)
            found["quantile"] = model.quantile(0.3, condition=condition)
    for name in ("mean", "variance", "entropy", "mode"):
        with contextlib.suppress(NotImplementedError):
            found[name] = getattr(model, name)(condition=condition)
    return found


@distributions
@pytest.mark.slow
def test_no_rank_is_promoted_by_a_distribution(case):
    def run(model, x):
        def everything(model):
            leaves = jax.tree.leaves(every_method(model, x, case.condition))
            return sum(leaf.sum() for leaf in leaves)

        return jax.grad(everything)(model), model.support.contains(x)

    with jax.numpy_rank_promotion("raise"):
        inside = jax.eval_shape(run, case.model, case.x[None])[1]
    assert inside.shape == (1, *case.batch)


@distributions
@pytest.mark.slow
def test_no_step_of_a_distribution_makes_a_nan(case):
    model, x, condition, key = case.model, case.x, case.condition, jax.random.key(0)
    with jax.debug_nans(True), jax.disable_jit():
        results = [model.log_prob(x, condition=condition)]
        results += model.sample_and_log_prob(key, 4, condition=condition)
        if not model.event_shape:
            levels = model.cdf(x, condition=condition)
            results += [levels, model.log_sf(x, condition=condition)]
            results += [model.quantile(levels, condition=condition)]
    assert not any(np.isnan(result).any() for result in results)
