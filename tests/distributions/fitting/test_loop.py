"""The training loop and its batches, on losses whose answers are known."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from distributions.fitting.verdict import unfinished
from distributions.schedule import Adam, Schedule, Soap
from distributions.stats.shuffling import batch_indices, permuted
from distributions.training.loop import adam, seed_of, train

KEY = jax.random.key(0)
START = np.float32(0)
SETTINGS = Schedule(optax.sgd(0.1), steps=25, steps_per_round=10, patience=None)


def squared_distance(w, context, target, key):
    return 0.5 * jnp.mean((w - target) ** 2)


def run(targets, settings=SETTINGS, **options):
    def batches(step, count):
        return np.float32(targets)[step : step + count, None] if step < len(targets) else None

    options = {"batches": batches, "progress": False} | options
    return train(KEY, squared_distance, START, None, settings, **options)


def test_takes_exactly_the_steps_asked_for():
    trained = run(np.ones(100))
    assert trained.params == pytest.approx(1 - 0.9**25)
    np.testing.assert_allclose(trained.losses, 0.5 * 0.81 ** np.arange(25), rtol=1e-4)
    assert not trained.converged


def test_skips_and_counts_steps_that_are_not_finite():
    targets = np.ones(25)
    targets[[0, 12]] = np.nan, 1e30
    trained = run(targets)
    assert trained.skipped_steps == 2
    assert trained.params == pytest.approx(1 - 0.9**23)


def test_a_plateau_of_skipped_steps_is_not_convergence():
    trained = run(
        np.append(np.ones(10), np.full(90, np.nan)), replace(SETTINGS, steps=99, patience=2)
    )
    assert (len(trained.losses), trained.converged) == (30, False)
    assert trained.params == pytest.approx(1 - 0.9**10)


def test_stops_early_with_the_best_parameters():
    settings = replace(SETTINGS, steps=100, patience=2)
    trained = run(np.ones(100), settings, validate=lambda w: abs(float(w) - 0.87))
    assert trained.converged
    assert trained.params == pytest.approx(1 - 0.9**20)
    assert trained.validation_steps.tolist() == [0, 10, 20, 30, 40]
    assert run(np.ones(100), settings, validate=float).params == START


@pytest.mark.parametrize(("improving_rounds", "steps"), [(1, 30), (5, 140)])
def test_only_a_slow_run_gets_more_patience_and_cuts(improving_rounds, steps):
    settings = replace(SETTINGS, steps=200, patience=1, cuts=1, slow_after=40, slow_patience=3)
    scores = iter(np.maximum(improving_rounds - np.arange(30), 0))
    trained = run(np.ones(200), settings, validate=lambda _: next(scores))
    assert (len(trained.losses), trained.converged) == (steps, True)


def test_a_plateau_shortens_the_steps():
    settings = replace(SETTINGS, steps=100, patience=1, cuts=1)
    losses = run(np.ones(100), settings, validate=lambda w: 1.0).losses
    assert len(losses) == 20
    np.testing.assert_allclose(losses[[5, 15]] / losses[[4, 14]], [0.9**2, 0.97**2], rtol=1e-4)


def test_ctrl_c_returns_the_best_so_far():
    def validate(w):
        if w > 0.9:
            raise KeyboardInterrupt
        return -float(w)

    trained = run(np.ones(100), validate=validate)
    assert "interrupted" in unfinished(trained, 100)[0]
    assert trained.params == pytest.approx(1 - 0.9**20)


def test_shows_progress(capsys):
    run(np.ones(100), progress=True)
    assert "25/25" in capsys.readouterr().err


def noisy_distance(w, target, batch, key):
    return 0.5 * (w - target - jax.random.normal(key)) ** 2


def test_averaging_removes_the_noise_of_fresh_keys():
    settings = Schedule(optax.sgd(1.0), steps=2000, patience=None, average=0.995)
    trained = train(KEY, noisy_distance, START, np.float32(3), settings, progress=False)
    assert trained.losses[1:].mean() == pytest.approx(1, abs=0.15)  # Half of two unit variances.
    assert trained.params == pytest.approx(3, abs=0.2)


def test_one_huge_gradient_does_not_freeze_adam():
    targets = np.append(1e12, np.full(199, -1))
    assert run(targets, replace(SETTINGS, optimizer=adam(0.05), steps=200)).params < -0.9


@pytest.mark.parametrize("size", [1, 2, 5, 16, 17, 1000])
def test_each_epoch_visits_every_row_once(size):
    epochs = batch_indices(7, size, batch_size=3, step=0, count=size).reshape(3, size)
    np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(size), (3, 1)))
    assert size < 16 or (epochs[0] != epochs[1]).any()


def test_the_order_is_uniform_and_needs_no_table():
    size = 10**12
    order = permuted(np.arange(5000), size, 3) / size
    assert stats.kstest(order, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.05


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_a_seed_follows_its_key(impl):
    first, again, other = (seed_of(jax.random.key(n, impl=impl)) for n in (5, 5, 6))
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


def squared_error(params, context, batch, key):
    x, y = context
    return jnp.mean((x @ params["layer.weight"].T + params["layer.bias"] - y) ** 2)


def test_soap_finds_the_least_squares_of_collinear_inputs_where_adam_crawls():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1)) + 0.03 * rng.normal(size=(200, 6))
    y = x @ rng.normal(size=(6, 3)) + 1e-3 * rng.normal(size=(200, 3))
    truth = np.linalg.lstsq(np.column_stack([x, np.ones(200)]), y)[0][:-1].T
    start = {"layer.weight": np.zeros((3, 6), "f"), "layer.bias": np.zeros(3, "f")}

    def error(soap, truth):
        settings = Schedule(Adam(0.01), 2000, patience=None, average=0.9, soap=soap)
        context = np.float32(x), np.float32(y)
        trained = train(KEY, squared_error, start, context, settings, progress=False)
        return np.abs(trained.params["layer.weight"] - truth).max()

    assert max(error(Soap(damping, 0.0), truth) for damping in (0.0, 10.0)) < 0.02
    assert error(None, truth) > 1
    # The loss is a mean over 600 numbers, and the prior adds `shrinkage / 2` times each square.
    assert error(Soap(10.0, 1e-3), Ridge(alpha=600 * 1e-3 / 2).fit(x, y).coef_) < 0.02
