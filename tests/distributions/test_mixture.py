import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

from bijectors import Affine, Exp, Sequential, Tanh, constraints
from distributions import (
    Exponential,
    Independent,
    Mixture,
    Normal,
    SinhArcsinhNormal,
    Transformed,
    Uniform,
    fit,
)

KEY = jax.random.key(0)
WEIGHTS, LOC, SCALE = np.array([0.2, 0.5, 0.3]), np.array([-3, 0, 4.0]), np.array([0.5, 1, 2])
FORMS = {
    "batch": lambda: Mixture(WEIGHTS, Normal(LOC, SCALE)),
    "sequence": lambda: Mixture(WEIGHTS, list(map(Normal, LOC, SCALE))),
}


def truth(method, x):
    return special.logsumexp(getattr(stats.norm(LOC, SCALE), method)(x[:, None]), 1, WEIGHTS)


@pytest.mark.parametrize("form", FORMS)
def test_matches_scipy(form):
    mixture, x = FORMS[form](), np.array([-60, -3, 0.5, 7, 20.0])
    got = jax.jit(lambda m: (m.log_prob(x), m.log_cdf(x), m.log_sf(x), m.mean(), m.variance()))
    log_prob, log_cdf, log_sf, mean, variance = got(mixture)
    np.testing.assert_allclose(log_prob, truth("logpdf", x), rtol=1e-5)
    np.testing.assert_allclose(log_cdf[:4], truth("logcdf", x[:4]), rtol=1e-5)
    np.testing.assert_allclose(log_cdf[4], -np.exp(truth("logsf", x)[4]), rtol=1e-4)
    np.testing.assert_allclose(log_sf[1:], truth("logsf", x[1:]), rtol=1e-5)
    grid = np.linspace(-30, 30, 6001)
    mass = np.exp(truth("logpdf", grid)) / 100
    np.testing.assert_allclose(mean, mass @ grid, rtol=1e-5)
    np.testing.assert_allclose(variance, mass @ (grid - mean) ** 2, rtol=1e-5)
    draws = mixture.sample(KEY, 5000)
    assert stats.kstest(draws, lambda x: np.exp(truth("logcdf", x))).pvalue > 0.01


def test_quantile_and_its_gradient():
    p = np.array([1e-6, 0.2, 0.5, 0.875])
    roots = np.array(
        [
            optimize.brentq(lambda x, q=q: truth("logcdf", np.r_[x])[0] - q, -20, 20)
            for q in np.log(p)
        ]
    )
    value, slope = jax.jvp(FORMS["batch"]().quantile, (jnp.asarray(p),), (jnp.ones(4),))
    np.testing.assert_allclose(value, roots, atol=1e-4)
    np.testing.assert_allclose(slope, np.exp(-truth("logpdf", roots)), rtol=1e-3)


def test_batch_axes_are_told_from_component_and_event_axes():
    loc = np.arange(8.0).reshape(2, 2, 2)
    weights = np.array([[0.9, 0.1], [0.3, 0.7]])
    mixture = Mixture(weights, Independent(Normal(loc, 1.0)))
    assert (mixture.batch_shape, mixture.event_shape) == ((2,), (2,))
    expected = special.logsumexp(stats.norm(loc).logpdf([1, 2]).sum(-1), 1, weights)
    np.testing.assert_allclose(mixture.log_prob([1, 2]), expected, rtol=1e-5)
    means = np.einsum("bk,bke->be", weights, loc)
    np.testing.assert_allclose(mixture.sample(KEY, 4000).mean(0), means, atol=0.08)


def test_large_components_that_share_a_loop_keep_their_own_parameters():
    def shifted(by):
        return Transformed(Normal(), Sequential([Affine(by / 5)] * 5))

    mixture, x = Mixture([0.25, 0.75], [shifted(-5.0), shifted(5.0)]), np.array([-5, 1, 4.0])
    expected = 0.25 * stats.norm(-5).pdf(x) + 0.75 * stats.norm(5).pdf(x)
    np.testing.assert_allclose(mixture.prob(x), expected, rtol=1e-5)
    assert np.mean(mixture.sample(KEY, 4000) > 0) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("idle", "x"),
    [
        (Transformed(Normal(), Exp()), -1.0),  # outside its support
        (SinhArcsinhNormal(0.0, 1e-6, 0.0, 0.1), 3.0),  # its density underflows
    ],
)
def test_gradients_where_one_component_has_no_density(idle, x):
    mixture = Mixture([0.5, 0.5], [Normal(), idle])
    by_model, by_x = jax.jit(jax.grad(Mixture.log_prob, (0, 1)))(mixture, x)
    np.testing.assert_allclose([by_x, by_model.components[0].loc], [-x, x], rtol=1e-6)
    np.testing.assert_allclose(by_model.weights, [2, 0], rtol=1e-6)
    assert not any(jax.tree.leaves(by_model.components[1]))


def test_outside_every_component():
    mixture = Mixture([0.5, 0.5], Uniform([0.0, 2.0], [1.0, 3.0]))
    value, gradient = jax.jit(jax.value_and_grad(Mixture.log_prob))(mixture, 1.5)
    assert value == -np.inf
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient))


def test_support_spans_the_components():
    batch = Mixture([0.5, 0.5], Uniform([0.0, 2.0], [1.0, 3.0]))
    assert batch.support == constraints.interval(0.0, 3.0, closed=True)
    halves = Mixture([0.5, 0.5], [Transformed(Normal(), Exp()), Exponential()])
    assert halves.support.contains([-1.0, 0.0, 9.0]).tolist() == [False, True, True]
    assert Mixture([0.5, 0.5], [Normal(), Exponential()]).support == constraints.real


@pytest.mark.slow
def test_fit_separates_identical_components_in_any_units():
    rng = np.random.default_rng(0)
    data = np.concatenate([rng.normal(1000, 5, 300), rng.normal(1100, 20, 700)])
    start = Mixture([0.5, 0.5], Normal(np.zeros(2), np.ones(2)))
    model = fit(KEY, start, data, progress=False).model
    order = np.argsort(model.components.loc)
    np.testing.assert_allclose(model.weights[order], [0.3, 0.7], atol=0.01)
    np.testing.assert_allclose(model.components.loc[order], [1000, 1100], atol=2)
    np.testing.assert_allclose(model.components.scale[order], [5, 20], rtol=0.1)


@pytest.mark.parametrize(
    ("weights", "components", "message"),
    [
        ([0.5, 0.5], Normal(np.zeros(3)), "must end in 2"),
        ([0.5, 0.5], [Normal()], "2 weights but 1 components"),
        ([0.5, 0.5], [Normal(), Independent(Normal(np.zeros(2)))], "one event shape"),
        ([0.5, 0.7], [Normal(), Normal()], "Mixture: weights must be"),
    ],
)
def test_inconsistent_arguments(weights, components, message):
    with pytest.raises(ValueError, match=message):
        Mixture(weights, components)


def test_draws_that_round_onto_a_bound_keep_their_scores():
    latent, key = Normal([10.0, -10.0]), jax.random.key(0)
    model = Mixture([0.5, 0.5], Transformed(latent, Tanh()))
    y, log_prob = model.sample_and_log_prob(key, 1000)
    z = np.asarray(Mixture([0.5, 0.5], latent).sample(key, 1000), float)
    expected = np.log(stats.norm.pdf(z[:, None], [10, -10]).mean(1) * np.cosh(z) ** 2)
    assert (np.abs(y) == 1).mean() > 0.5
    np.testing.assert_allclose(log_prob, expected, rtol=1e-5)
