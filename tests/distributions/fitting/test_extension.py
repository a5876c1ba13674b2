"""Losses, optimisers and larger models of the user's own need nothing from `fitting`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bijectors as b
import distributions as d
from distributions.task import Task

KEY = jax.random.key(0)
X = np.random.default_rng(0).gumbel(1000, 50, 2001)
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")


def pinball(model, data, condition, key):
    error = data - model.loc
    return jnp.maximum(0.9 * error, -0.1 * error)


def test_a_loss_sees_the_data_in_its_own_units():
    weights = np.arange(len(X)) % 3
    result = d.fit(KEY, d.Normal(), X, weights=weights, loss=pinball, freeze="scale")
    expected = np.quantile(X, 0.9, weights=weights, method="inverted_cdf")
    assert result.model.loc == pytest.approx(expected, abs=0.5)
    at_best = pinball(d.Normal(expected), X, None, None)
    assert result.losses[-1] == pytest.approx(np.average(at_best, weights=weights), rel=1e-4)


def test_a_loss_must_have_a_value_for_each_row():
    with pytest.raises(ValueError, match=r"one value for each row.*returned shape \(\)"):
        d.fit(KEY, d.Normal(), X, loss=lambda model, x, c, key: -model.log_prob(x).mean())


class ScoreMatching(Task):
    by_likelihood = False

    def loss(self, model, rows, key):
        return (rows.data - model.mean_) ** 2 / (2 * model.spread**4) - 1 / model.spread**2


class ScoreMatched(d.Distribution):
    """A normal that is fitted by Hyvärinen's score matching, which gives the sample's moments."""

    mean_: jax.Array = b.param(default=0.0, role="location")
    spread: jax.Array = b.param(b.constraints.positive, default=1.0, role="scale")

    def _log_prob(self, value, condition):
        raise AssertionError("The fit must use the model's own loss.")

    def _sample(self, key, shape, dtype, condition):
        return self.mean_ + self.spread * jax.random.normal(key, shape, dtype)

    def _task(self):
        return ScoreMatching()


def test_a_model_brings_its_own_loss_and_a_composite_keeps_it():
    plain = d.fit(KEY, ScoreMatched(), X).model
    np.testing.assert_allclose([plain.mean_, plain.spread], [X.mean(), X.std()], rtol=1e-4)
    logs = d.fit(KEY, d.Transformed(ScoreMatched(), b.Exp()), X).model.base
    expected = np.log(X).mean(), np.log(X).std()
    np.testing.assert_allclose([logs.mean_, logs.spread], expected, rtol=1e-4)


def test_accumulated_gradients_train():
    optimizer = optax.MultiSteps(optax.adam(0.02), 4)
    start = d.SinhArcsinhNormal()
    result = d.fit(KEY, start, X, optimizer=optimizer, batch_size=512, progress=False)
    best = d.fit(KEY, start, X).model
    assert result.model.log_prob(X).mean() == pytest.approx(
        float(best.log_prob(X).mean()), abs=3e-3
    )


@pytest.mark.parametrize("optimizer", [optax.adam, "adam", optax.lookahead(optax.sgd(0.1), 2, 0.5)])
def test_an_optimizer_that_cannot_work_is_named(optimizer):
    with pytest.raises((TypeError, ValueError), match=r"fit: .*optimizer"):
        d.fit(KEY, d.Normal(), X, optimizer=optimizer)


def equinox_model():
    eqx = pytest.importorskip("equinox")

    class Model(eqx.Module):
        network: eqx.nn.MLP
        noise: d.Distribution

    return Model(eqx.nn.MLP(1, 1, 8, 1, key=KEY), d.Normal())


def nnx_model():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Model(nnx.Module):
        def __init__(self):
            self.network = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
            self.noise = nnx.data(d.Normal())

    return Model()


def plain_model():
    return {"slope": 0.0, "noise": d.Normal(), "name": "text", "count": 3, "link": jnp.positive}


def residual_loss(model, data, condition, key):
    if isinstance(model, dict):
        return -model["noise"].log_prob(data - model["link"](model["slope"] * condition[:, 0]))
    return -model.noise.log_prob(data - jax.vmap(model.network)(condition)[:, 0])


C, NOISE = np.random.default_rng(0).normal(size=(2, 1000, 1))
Y = (2 * C + 0.3 * NOISE)[:, 0]
larger_models = pytest.mark.parametrize("make", [plain_model, equinox_model, nnx_model])


def noise_of(model):
    return model["noise"] if isinstance(model, dict) else model.noise


@larger_models
def test_a_distribution_is_trained_inside_a_larger_model(make):
    model = make()
    result = d.fit(
        KEY, model, Y, condition=C, loss=residual_loss, validation_fraction=0, progress=False
    )
    assert type(result.model) is type(model)
    assert noise_of(result.model).scale == pytest.approx(0.3 * NOISE.std(), abs=0.005)
    assert noise_of(model).scale == 1


@larger_models
def test_unconstrain_takes_a_larger_model(make):
    raw, build = b.unconstrain(make())
    assert all(jnp.issubdtype(value.dtype, jnp.floating) for value in raw.values())

    def loss(raw, build):
        return residual_loss(build(raw), Y, C, None).mean()

    gradient = jax.jit(jax.grad(loss))(raw, build)
    assert all(np.any(value) for value in gradient.values())
    moved = build({path: value - 20 for path, value in raw.items()})
    assert 0 < noise_of(moved).scale < 1e-6
