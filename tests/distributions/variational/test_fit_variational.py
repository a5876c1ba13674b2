import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.scipy.stats import gamma, norm
from scipy import stats

from bijectors import Affine, Exp, Sequential, StickBreaking, TriangularLinear, unconstrain
from distributions import (
    Independent,
    Mixture,
    MultivariateNormal,
    Normal,
    StandardNormal,
    Transformed,
    coupling_flow,
    fit_variational,
)
from distributions.fitting.placement import Placement
from distributions.sampling.target import Target
from distributions.variational.elbo import ElboContext, negative_elbo

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")


def run(model, log_density, **options):
    return fit_variational(KEY, model, log_density, progress=False, **options)


def narrow(x):
    return norm.logpdf(x, 300.0, 0.02)


@pytest.mark.slow
def test_eight_schools_with_the_defaults():
    effects = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
    errors = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])

    def log_density(x):
        mu, tau, offsets = x[0], jnp.exp(x[1]), x[2:]
        half_cauchy = jnp.log(2 / (5 * np.pi * (1 + (tau / 5) ** 2)))
        prior = norm.logpdf(mu, 0, 5) + half_cauchy + x[1] + norm.logpdf(offsets).sum()
        return prior + norm.logpdf(effects, mu + tau * offsets, errors).sum()

    flow = coupling_flow(KEY, 10)
    result = run(flow, log_density)
    x = np.asarray(result.model.sample(KEY, 20_000))
    # The log evidence and the means are by quadrature.
    assert -31.3113 - 0.1 < result.elbo < -31.3113 + 0.01
    assert x[:, 0].mean() == pytest.approx(4.397, abs=0.25)
    assert np.exp(x[:, 1]).mean() == pytest.approx(3.598, abs=0.25)
    assert result.converged
    assert jax.tree.structure(result.model) == jax.tree.structure(flow)


@pytest.mark.parametrize("kind", ["family", "layers"])
@pytest.mark.slow
def test_a_badly_scaled_regression_reaches_its_conjugate_posterior(kind):
    design = np.column_stack([np.ones(60), np.arange(3952.0, 4012.0)])
    y, prior = np.random.default_rng(0).normal(design @ [-70, 0.02]), np.array([100.0, 0.03])
    covariance = np.linalg.inv(design.T @ design + np.diag(prior**-2))
    evidence = stats.multivariate_normal(cov=design * prior**2 @ design.T + np.eye(60)).logpdf(y)

    def log_density(x):
        return norm.logpdf(x, 0, prior).sum() + norm.logpdf(y, design @ x).sum()

    model = MultivariateNormal(np.zeros(2), np.eye(2))
    if kind == "layers":
        layers = [TriangularLinear(np.eye(2)), Affine(np.zeros(2), [1.0, -1.0])]
        model = Transformed(StandardNormal(2), Sequential(layers))
    result = run(model, log_density)
    x = np.asarray(result.model.sample(KEY, 20_000), float) - covariance @ design.T @ y
    z = np.linalg.solve(np.linalg.cholesky(covariance), x.T)
    np.testing.assert_allclose(z.mean(axis=1), 0, atol=0.04)
    np.testing.assert_allclose(np.cov(z), np.eye(2), atol=0.05)
    assert result.elbo == pytest.approx(evidence, abs=0.005)
    assert result.converged
    assert result.pareto_k < 0.5
    if kind == "layers":
        assert result.model.bijector.bijectors[1].scale[1] < 0


def test_a_constrained_model_is_placed_before_its_constraint():
    result = run(Transformed(Normal(), Exp()), lambda x: gamma.logpdf(x, 50.0, scale=1e-6))
    # The best log-normal has variance 1 / shape, and the gamma's mean.
    assert result.model.base.scale == pytest.approx(50**-0.5, rel=0.02)
    assert result.model.base.loc == pytest.approx(np.log(50e-6) - 0.01, abs=0.005)


@pytest.mark.slow
def test_a_model_may_change_the_event_shape():
    target = Transformed(Normal([2.0, -1.0], [0.1, 0.5]), StickBreaking())
    result = run(Transformed(Normal(np.zeros(2), np.ones(2)), StickBreaking()), target.log_prob)
    np.testing.assert_allclose(result.model.base.loc, [2, -1], atol=0.01)
    np.testing.assert_allclose(result.model.base.scale, [0.1, 0.5], rtol=0.02)
    assert result.elbo == pytest.approx(0, abs=1e-3)


@pytest.mark.slow
def test_the_weights_of_a_mixture_are_learnt():
    target = Mixture([0.2, 0.8], Normal([-3.0, 3.0], 1.0))
    result = run(Mixture([0.5, 0.5], Normal([-2.0, 2.0], [1.0, 1.0])), target.log_prob)
    np.testing.assert_allclose(result.model.weights, [0.2, 0.8], atol=0.01)
    assert result.elbo == pytest.approx(0, abs=0.01)


def test_every_draw_has_a_zero_gradient_at_the_optimum():
    raw, build = unconstrain(Normal(1.0, 2.0))
    target = Target(lambda x: norm.logpdf(x, 1.0, 2.0), jax.ShapeDtypeStruct((), np.float32))
    objective = ElboContext(build, Placement(()), target, np.zeros(1), np.ones(1), 0.0, 1)
    gradients = jax.jit(jax.grad(negative_elbo))(raw, objective, None, KEY)
    np.testing.assert_allclose(list(gradients.values()), 0, atol=1e-6)


def test_a_frozen_field_keeps_its_bits_and_the_rest_still_travels():
    with pytest.warns(UserWarning, match="a standard deviation is off by at least 3.%"):
        result = run(Normal(0.1, 0.03), narrow, freeze="scale", optimizer=optax.adamw(0.01))
    assert result.model.scale == np.float32(0.03)
    assert result.model.loc == pytest.approx(300, abs=0.002)


def test_a_poor_approximation_warns():
    def ridge(x):
        return norm.logpdf(x[0]) + norm.logpdf(x[1], x[0], 0.05)

    with pytest.warns(UserWarning, match=r"Pareto k is .* above 0\.7"):
        result = run(Independent(Normal(np.zeros(2), np.ones(2))), ridge)
    assert result.pareto_k > 0.7


def two_modes(x):
    return jnp.logaddexp(np.log(0.7) + norm.logpdf(x, -20.0), np.log(0.3) + norm.logpdf(x, 15.0))


def test_restarts_keep_the_heavier_mode_and_report_the_other():
    with pytest.warns(UserWarning, match=r"restarts disagree.* 2 modes.* 30%.* near 15\."):
        result = run(Normal(), two_modes)
    assert result.model.loc == pytest.approx(-20, abs=0.01)
    assert not result.converged


def test_one_start_climbs_only_the_nearest_mode():
    assert run(Normal(), two_modes, restarts=1).model.loc == pytest.approx(15, abs=0.01)


def test_the_search_has_a_bar_before_the_first_step(capsys):
    fit_variational(KEY, Normal(), narrow, restarts=2)
    shown = capsys.readouterr().err
    assert shown.index("compiling") < shown.index("searching for modes") < shown.index("step")


def test_a_result_pickles_without_its_log_density():
    result = run(Normal(), lambda x: narrow(x))
    assert result.importance(KEY).log_evidence == pytest.approx(0, abs=1e-3)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.model.loc == result.model.loc
    with pytest.raises(ValueError, match="Call importance_sample"):
        copy.importance(KEY)


def test_too_few_steps_warn():
    with pytest.warns(UserWarning, match="after 5 steps"):
        result = run(Normal(), narrow, steps=5)
    assert not result.converged
    assert result.losses.shape == (5,)


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda x: jnp.nan * x, "log_density is NaN at the start"),
        (lambda x: jnp.log(x) - x, "log_density is NaN at the start.*biject_to"),
        (lambda x: gamma.logpdf(x, 1.0), "log_density is -inf at the start"),
        (lambda x: jnp.sqrt(0 * x) - x * x, "gradient of log_density is NaN"),
        (lambda x: jnp.stack([x, x]), r"return a scalar, got shape \(2,\)"),
    ],
)
def test_a_bad_log_density_is_named(log_density, message):
    for seed in range(3):
        with pytest.raises(ValueError, match=message):
            fit_variational(jax.random.key(seed), Normal(), log_density, progress=False)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"Independent\(model, 1\)"):
        run(Normal(np.zeros(2)), narrow)
    with pytest.raises(ValueError, match="no parameters to train"):
        run(StandardNormal(), narrow)
    with pytest.raises(ValueError, match="samples must be a positive integer"):
        run(Normal(), narrow, samples=0)
    with pytest.raises(ValueError, match="restarts must be a positive integer"):
        run(Normal(), narrow, restarts=-1)
    with pytest.raises(TypeError, match="optimizer must be like"):
        run(Normal(), narrow, optimizer=optax.adam)
    with pytest.raises(ValueError, match="matches no parameter"):
        run(Normal(), narrow, freeze="shift")
