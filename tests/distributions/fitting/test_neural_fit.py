"""Minibatch training of a flow."""

import logging

import jax
import numpy as np
import optax
import pytest
from scipy import stats

from distributions import ConvergenceWarning
from tests.distributions.fitting.small_flow import (
    CONDITION,
    DATA,
    ENTROPY,
    assert_same,
    banana,
    fitted,
    flow,
)

short = pytest.mark.filterwarnings("ignore:fit. not converged")


@pytest.fixture(scope="module")
def result():
    return fitted()


def test_learns_a_known_density(result):
    assert result.converged
    assert result.skipped_steps == 0
    assert jax.tree.structure(result.model) == jax.tree.structure(flow())
    x, c = banana(1, 20_000)
    assert -result.model.log_prob(x, condition=c).mean() == pytest.approx(ENTROPY, abs=0.06)
    assert result.validation_losses.min() == pytest.approx(ENTROPY, abs=0.25)
    assert result.validation_steps[-1] == len(result.losses)
    with pytest.raises(ValueError, match="neural"):
        result.standard_errors()


def test_the_same_key_repeats_the_fit_without_compiling(result, caplog):
    model = flow()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        again = fitted(model)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
    assert_same(result, again)
    assert fitted(seed=2).losses[0] != result.losses[0]


@short
def test_starts_as_the_gaussian_of_the_data():
    normal = np.random.default_rng(1).normal(size=DATA.shape)  # With no tails and no trend.
    data = normal @ [[1e3, 2e-3], [0, 1e-3]] + [5e4, -1]
    still = fitted(data=data, optimizer=optax.sgd(0.0), steps=1, validation_fraction=0)
    expected = stats.multivariate_normal(np.zeros(2), np.corrcoef(data.T))
    z = stats.zscore(data)
    np.testing.assert_allclose(
        still.model.log_prob(data, condition=CONDITION),
        expected.logpdf(z) - np.log(data.std(0)).sum(),
        atol=2e-3,
    )


@short
def test_training_is_the_same_in_any_units():
    scale = np.array([1e6, 1e-5])
    plain = fitted(steps=60)
    moved = fitted(data=(DATA + 20) * scale, condition=1000 + 50 * CONDITION, steps=60)
    shift = np.log(scale).sum()
    np.testing.assert_allclose(moved.losses - shift, plain.losses, atol=1e-3)
    np.testing.assert_allclose(
        moved.model.log_prob((DATA + 20) * scale, condition=1000 + 50 * CONDITION) + shift,
        plain.model.log_prob(DATA, condition=CONDITION),
        atol=1e-2,
    )


@short
def test_a_second_fit_goes_on_from_the_first(result):
    more = fitted(result.model, steps=20)
    assert more.validation_losses[0] == pytest.approx(result.validation_losses.min(), abs=1e-4)


@short
@pytest.mark.slow
def test_a_frozen_last_layer_is_not_started():
    last = fitted(freeze="bijector.bijectors.4", steps=20).model.bijector.bijectors[4]
    assert (last.shift.tolist(), last.scale.tolist()) == ([0, 0], [1, 1])


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="after 30 steps"):
        result = fitted(steps=30)
    assert (len(result.losses), result.converged) == (30, False)


def test_batches_carry_their_conditions(result):
    batches = ((DATA[i : i + 256], CONDITION[i : i + 256]) for i in range(0, len(DATA), 256))
    assert_same(fitted(data=batches, condition=None), result)


def test_a_wrong_condition_is_named():
    with pytest.raises(ValueError, match="no condition"):
        fitted(condition=None)
    with pytest.raises(ValueError, match=r"condition of shape \(2003, 1\), got \(2002, 1\)"):
        fitted(condition=CONDITION[1:])
    with pytest.raises(ValueError, match="condition has nan at row 4, column 0"):
        fitted(condition=np.where(np.arange(2003) == 4, np.nan, 1))
