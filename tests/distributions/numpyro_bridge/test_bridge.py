import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS, Predictive, init_to_feasible
from numpyro.infer.util import initialize_model, log_density
from scipy import stats

from bijectors import (
    Affine,
    Bijector,
    Blockwise,
    CorrCholesky,
    Exp,
    Identity,
    LorentzExpMap,
    Ordered,
    Sequential,
    StickBreaking,
    Tanh,
)
from distributions import (
    Independent,
    Mixture,
    MultivariateNormal,
    Normal,
    StandardNormal,
    Transformed,
    Uniform,
)
from distributions.numpyro import to_distribution, to_transform

KEY = jax.random.key(0)
ROWS = np.random.default_rng(0).normal([1.0, -2.0], 1.0, (5, 2))


class AddCondition(Bijector):
    event_ndims_in = 1
    condition_shape = (2,)

    def _forward_and_log_det(self, x, condition):
        return x + condition, 0.0

    def _inverse_and_log_det(self, y, condition):
        return y - condition, 0.0


SHIFTED = Transformed(StandardNormal(2), AddCondition())


def run_nuts(model):
    mcmc = MCMC(
        NUTS(model, target_accept_prob=0.9), num_warmup=500, num_samples=4000, progress_bar=False
    )
    mcmc.run(KEY)
    return jax.device_get((mcmc.get_samples(), mcmc.get_extra_fields()["diverging"].sum()))


def assert_follows(draws, truth):
    assert stats.kstest(draws, truth.cdf).statistic < 0.04


@pytest.mark.slow
def test_bounded_priors_under_nuts_are_exact_and_never_diverge():
    def model():
        numpyro.sample("log_normal", to_distribution(Transformed(Normal(), Exp())))
        numpyro.sample("uniform", to_distribution(Uniform(10.0, 11.0)))
        above = Transformed(Normal(), Sequential([Exp(), Affine(shift=5.0)]))
        numpyro.sample("above", to_distribution(above))
        below = Transformed(Normal(1.0), Sequential([Exp(), Affine(scale=-1.0)]))
        numpyro.sample("below", to_distribution(below))
        numpyro.sample("simplex", to_distribution(Transformed(StandardNormal(1), StickBreaking())))
        blocks = Transformed(StandardNormal(2), Blockwise([Identity(), Exp()], [1, 1]))
        numpyro.sample("blocks", to_distribution(blocks))

    draws, divergences = run_nuts(model)
    assert divergences == 0
    assert draws["above"].min() > 5
    assert_follows(draws["log_normal"], stats.lognorm(1))
    assert_follows(draws["uniform"], stats.uniform(10, 1))
    assert_follows(draws["above"], stats.lognorm(1, loc=5))
    assert_follows(-draws["below"], stats.lognorm(1, scale=np.e))
    assert_follows(np.log(draws["simplex"][:, 0] / draws["simplex"][:, 1]), stats.norm)
    assert_follows(draws["blocks"][:, 0], stats.norm)
    assert_follows(draws["blocks"][:, 1], stats.lognorm(1))


@pytest.mark.slow
def test_latent_parameters_and_conditions_reach_the_conjugate_posterior():
    def model():
        loc = numpyro.sample("loc", to_distribution(StandardNormal(2)))
        condition = numpyro.sample("condition", to_distribution(StandardNormal(2)))
        with numpyro.plate("rows", len(ROWS)):
            numpyro.sample("a", to_distribution(MultivariateNormal(loc, jnp.eye(2))), obs=ROWS)
            numpyro.sample("b", to_distribution(SHIFTED, condition=condition), obs=ROWS)

    draws, _ = run_nuts(model)
    for name in ("loc", "condition"):
        for column, total in zip(draws[name].T, ROWS.sum(0), strict=True):
            assert_follows(column, stats.norm(total / 6, 6**-0.5))


@pytest.mark.parametrize("kind", ["above", "below", "vector"])
@pytest.mark.slow
def test_a_support_follows_its_latent_bound(kind):
    sign, shape = (-1.0 if kind == "below" else 1.0), ((1,) if kind == "vector" else ())

    def model():
        bound = numpyro.sample("bound", dist.Normal(0.0, 3.0))
        prior = Transformed(StandardNormal(shape), Sequential([Exp(), Affine(bound, sign)]))
        numpyro.sample("x", to_distribution(prior))

    # NUTS explores `potential_fn`, and reports its positions through `postprocess_fn`.
    info = initialize_model(KEY, model, init_strategy=init_to_feasible)
    position = {"bound": jnp.float32(7.0), "x": jnp.full(shape, 0.5 * sign)}
    energy = -stats.norm(0, 3).logpdf(7) - stats.norm.logpdf(0.5)
    for run in (lambda function: function, jax.jit):
        np.testing.assert_allclose(run(info.potential_fn)(position), energy, rtol=1e-5)
        draw = run(info.postprocess_fn)(position)
        np.testing.assert_allclose(draw["x"], 7 + sign * np.exp(0.5), rtol=1e-6)


def test_each_observation_counts_once_and_masked_ones_not_at_all():
    keep = np.array([True, False, True, True, False])
    rows = np.where(keep[:, None], np.exp(ROWS), np.nan)

    def model():
        loc = numpyro.sample("loc", dist.ImproperUniform(constraints.real_vector, (), (2,)))
        likelihood = to_distribution(Transformed(Independent(Normal(loc)), Exp()))
        with numpyro.plate("rows", len(ROWS)):
            numpyro.sample("y", likelihood.mask(keep), obs=rows)

    score = jax.jit(jax.value_and_grad(lambda loc: log_density(model, (), {}, {"loc": loc})[0]))
    value, gradient = score(jnp.zeros(2))
    np.testing.assert_allclose(value, stats.lognorm(1).logpdf(rows[keep]).sum(), rtol=1e-5)
    np.testing.assert_allclose(gradient, ROWS[keep].sum(0), rtol=1e-5)


def test_predictive_gives_each_member_of_a_plate_its_own_draw():
    def model():
        with numpyro.plate("columns", 3), numpyro.plate("rows", 2):
            condition = jnp.array([[[0.0, 0.0]], [[10.0, 20.0]]])
            numpyro.sample("y", to_distribution(SHIFTED, condition=condition))

    y = np.asarray(Predictive(model, num_samples=4000)(KEY)["y"])
    assert y.shape == (4000, 2, 3, 2)
    noise = (y - np.array([[[0, 0]], [[10, 20]]])).reshape(4000, -1)
    np.testing.assert_allclose(noise.T @ noise / 4000, np.eye(12), atol=0.08)


def test_a_fresh_draw_is_scored_without_inverting():
    def model():
        squashed = to_distribution(Transformed(Normal(10.0, 1e-3), Tanh()))
        numpyro.sample("action", squashed.expand([2]))

    value, trace = log_density(handlers.seed(model, 0), (), {}, {})
    assert (trace["action"]["value"] == 1).all()
    assert np.isfinite(value)


def test_it_works_inside_numpyros_scan():
    def model():
        def step(previous, row):
            return numpyro.sample("y", to_distribution(SHIFTED, condition=previous), obs=row), None

        scan(step, jnp.zeros(2), jnp.asarray(ROWS))

    expected = stats.norm.logpdf(np.diff(ROWS, axis=0, prepend=0)).sum()
    np.testing.assert_allclose(log_density(model, (), {}, {})[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "ours",
    [
        Uniform([0.0, 2.0], [1.0, 5.0]),
        Independent(Uniform([0.0, 2.0], [1.0, 5.0])),
        Transformed(StandardNormal((2, 3)), StickBreaking()),
        Transformed(StandardNormal(3), CorrCholesky()),
        Transformed(StandardNormal(3), Sequential([Ordered(), Exp()])),
        Transformed(StandardNormal(2), LorentzExpMap([1.0, 0.0, 0.0])),
    ],
    ids=["batch", "box", "simplices", "correlation", "positive_ordered", "hyperboloid"],
)
@pytest.mark.slow
def test_numpyro_maps_the_reals_into_the_exact_support(ours):
    @jax.jit
    def run(theirs):
        assert (theirs.batch_shape, theirs.event_shape) == (ours.batch_shape, ours.event_shape)
        assert theirs.support.event_dim == len(ours.event_shape)
        onto = dist.biject_to(theirs.support)
        value = onto(jax.random.normal(KEY, (7, *onto.inverse_shape(theirs.shape()))))
        feasible = theirs.support.feasible_like(value)
        return [(theirs.support(x), theirs.log_prob(x)) for x in (value, feasible, -value)]

    *inside, (contained, _) = run(to_distribution(ours))
    assert not contained.any()
    for contained, log_prob in inside:
        assert contained.shape == log_prob.shape == (7, *ours.batch_shape)
        assert contained.all()
        assert np.isfinite(log_prob).all()


def test_moments_and_quantiles_pass_through():
    theirs = to_distribution(Normal(1.0, 2.0))
    got = theirs.mean, theirs.variance, theirs.entropy(), theirs.cdf(3.0), theirs.icdf(0.3)
    truth = stats.norm(1, 2)
    np.testing.assert_allclose(
        got, [1, 4, truth.entropy(), truth.cdf(3), truth.ppf(0.3)], atol=1e-6
    )
    assert theirs.support is constraints.real
    assert theirs.has_rsample
    assert not to_distribution(Mixture([0.5, 0.5], Normal([0.0, 1.0]))).has_rsample


@pytest.mark.slow
def test_a_transform_has_its_batch_its_direction_and_its_condition():
    mirrored = to_transform(Sequential([Exp(), Affine(scale=[-1.0, -2.0])]))
    theirs = dist.TransformedDistribution(dist.Normal(jnp.zeros(2)), mirrored)
    truth = stats.lognorm(1, scale=[1, 2])
    assert dist.TransformedDistribution(dist.Normal(), mirrored).batch_shape == (2,)
    assert not theirs.support(jnp.ones(2)).any()
    np.testing.assert_allclose(theirs.log_prob(-1.5), truth.logpdf(1.5), rtol=1e-6)
    np.testing.assert_allclose(theirs.cdf(-1.5), truth.sf(1.5), rtol=1e-6)

    def log_prob(condition):
        shift = to_transform(AddCondition(), condition=condition)
        return dist.TransformedDistribution(dist.Normal(jnp.zeros(2)), shift).log_prob(0 * ROWS)

    np.testing.assert_allclose(log_prob(ROWS), stats.norm.logpdf(ROWS).sum(1), rtol=1e-6)
    np.testing.assert_allclose(jax.grad(lambda c: log_prob(c).sum())(ROWS), -ROWS, rtol=1e-6)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="is conditional"):
        to_distribution(SHIFTED)
    with pytest.raises(ValueError, match="takes no condition"):
        to_transform(Exp(), condition=1.0)
    with pytest.raises(TypeError, match="got numpyro"):
        to_distribution(dist.Normal())
