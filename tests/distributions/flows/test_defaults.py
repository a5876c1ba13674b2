"""What the ready-made flows do with no options, against known densities."""

import jax
import numpy as np
import pytest
from scipy import stats

import distributions as d
from bijectors import constraints, networks, unconstrain
from distributions.fitting.tail_prior import tail_precisions

KEY = jax.random.key(0)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def fitted(flow, x, condition=None):
    return d.fit(KEY, flow, x, condition=condition, progress=False).model


@pytest.mark.parametrize(
    ("make", "df", "features"),
    [
        (d.coupling_flow, 2, 5),
        (d.coupling_flow, 1, 2),
        (d.autoregressive_flow, 3, 3),
    ],
)
def test_heavy_tails(make, df, features):
    truth = stats.multivariate_t(np.zeros(features), 0.5 + 0.5 * np.eye(features), df)
    x, new = np.split(truth.rvs(60_000, random_state=df), [10_000])
    model = fitted(make(KEY, features), x)
    loss = truth.logpdf(new) - model.log_prob(new)
    assert loss.mean() < 0.05
    assert loss.max() < 100
    far = np.quantile(np.abs(model.sample(KEY, 200_000)), 0.9999) / stats.t(df).isf(0.00005)
    assert 0.4 < far < 2.5


def test_a_narrow_conditional_density_has_its_width_and_no_strays():
    rng = np.random.default_rng(0)
    theta = 4 * rng.normal(size=(5000, 2))
    x = theta + 0.3 * rng.normal(size=theta.shape)
    model = fitted(d.coupling_flow(KEY, 2, condition_features=2), theta, x)
    draws = np.asarray(model.sample(KEY, 5000, condition=x[:20]))
    np.testing.assert_allclose(draws.std(0), 0.3, rtol=0.15)
    assert np.abs(draws - x[:20]).max() < 10 * 0.3


def test_a_longitude_stays_in_its_place():
    rng = np.random.default_rng(0)
    east = rng.normal(size=3000)
    x = np.column_stack([np.radians(-122 + 1.3 * east), 4e5 * np.exp(rng.normal(0.2 * east, 0.5))])
    draws = fitted(d.coupling_flow(KEY, 2, periodic=(0,)), x).sample(KEY, 100_000)
    assert np.abs(np.degrees(draws[:, 0]) + 122).max() < 9 * 1.3


def test_counts_are_spread_over_their_cells():
    counts = np.random.default_rng(0).poisson([2.0, 6.0], (4000, 2))
    draws = fitted(d.coupling_flow(KEY, 2), counts).sample(KEY, 100_000)
    shares = (np.rint(draws)[:, None] == np.arange(12)[:, None]).mean(0)
    np.testing.assert_allclose(shares, stats.poisson([2, 6]).pmf(np.c_[:12]), atol=0.025)
    assert np.mean(np.abs(draws - np.rint(draws)) < 0.1) == pytest.approx(0.2, abs=0.02)


def test_one_fit_knows_sets_of_every_size():
    rng, most = np.random.default_rng(0), 30

    def simulate(sizes):
        mean = rng.normal(size=(len(sizes), 1))
        items = rng.normal(mean, size=(len(sizes), most))
        return mean, np.where(np.arange(most) < sizes[:, None], items, np.nan)[..., None]

    embedding = networks.SetEncoder(KEY, 1, 4)
    flow = d.coupling_flow(KEY, 1, embedding=embedding, condition_shape=(most, 1))
    model = fitted(flow, *simulate(rng.integers(2, most + 1, 10_000)))
    sizes = np.arange(2, most + 1).repeat(20)
    items = simulate(sizes)[1]
    draws = np.asarray(model.sample(KEY, 500, condition=items))[..., 0]
    widths = (draws.std(0) * np.sqrt(sizes + 1)).reshape(-1, 20).mean(1)
    np.testing.assert_allclose(widths, 1, rtol=0.15)
    misses = (draws.mean(0) - np.nansum(items, (1, 2)) / (sizes + 1)) * np.sqrt(sizes + 1)
    assert np.sqrt(np.mean(misses**2)) < 0.2


def test_bounded_data_has_no_draw_outside_and_its_own_density():
    truth = stats.beta([0.6, 5.0], [2.0, 1.0])
    x, new = np.split(truth.rvs((15_000, 2), random_state=0), [5000])
    model = fitted(d.coupling_flow(KEY, 2, support=constraints.interval(0.0, 1.0)), x)
    assert np.mean(truth.logpdf(new).sum(1) - model.log_prob(new)) < 0.02
    assert np.all(np.abs(model.sample(KEY, 100_000) - 0.5) <= 0.5)


def test_a_ridge_is_followed_beyond_the_data_and_a_funnel_is_left_alone():
    rng = np.random.default_rng(0)
    c, noise = rng.normal(size=(2, 6000, 2))
    sd = np.column_stack([np.full(6000, 1e-3), np.exp(2 * c[:, 1])])
    mean = np.column_stack([50 + c @ [3.0, -1.0], 2 * sd[:, 1]])
    x = mean + sd * noise
    model = fitted(d.coupling_flow(KEY, 2, condition_features=2), x[:5000], c[:5000])
    loss = stats.norm(mean, sd).logpdf(x).sum(1) - model.log_prob(x, condition=c)
    assert loss[5000:].mean() < 0.1
    assert np.median(model.sample(KEY, 1000, condition=[8.0, 0.0])[:, 0]) == pytest.approx(74, 1e-4)


def test_an_exact_function_of_the_condition_has_no_density():
    c = np.random.default_rng(0).normal(size=(500, 3))
    x = {"total": c[:, 0] + 2 * c[:, 1], "other": c[:, 2]}
    flow = d.coupling_flow(KEY, 2, condition_features=2)
    with pytest.warns(d.ConvergenceWarning, match="between column 'total' and the condition"):
        d.fit(KEY, flow, x, condition=c[:, :2], steps=20, progress=False)


def test_a_line_in_a_skewed_condition_keeps_its_width():
    rng = np.random.default_rng(0)
    c = np.column_stack([rng.lognormal(0, 2, 3000), rng.normal(size=3000)])
    x = np.column_stack([c[:, 0], np.log(c[:, 0])]) + 0.1 * rng.normal(size=c.shape)
    model = fitted(d.coupling_flow(KEY, 2, condition_features=2), x, c)
    at = np.array([1.0, 25.0, 100.0])
    draws = np.asarray(model.sample(KEY, 5000, condition=np.c_[at, 0 * at]))
    np.testing.assert_allclose(draws.mean(0), np.c_[at, np.log(at)], atol=0.05)
    np.testing.assert_allclose(draws.std(0), 0.1, rtol=0.2)
    assert np.isnan(model.sample(KEY, condition=np.ma.masked_equal([-999.0, 0.0], -999))).all()


@pytest.mark.parametrize(("count", "value"), [(4, 1e8), (5, -999.0), (20, -9999.0)])
def test_a_cluster_of_glitches_is_named_and_throws_no_draw(count, value):
    x = np.random.default_rng(count).normal(size=(3000, 2))
    x[100 : 100 + count, 1] = value
    with pytest.warns(d.ConvergenceWarning, match="row 100, where column 1 is"):
        result = d.fit(KEY, d.coupling_flow(KEY, 2), x, progress=False)
    assert result.outliers.tolist() == list(range(100, 100 + count))
    assert np.abs(result.model.sample(KEY, 100_000)).max() < 10


def banana(rng, rows):
    noise = rng.normal(size=(rows, 2))
    return np.column_stack([noise[:, 0], noise[:, 0] ** 2 + 0.3 * noise[:, 1]])


def normal(rng, rows):
    return rng.normal(size=(rows, 2))


@pytest.mark.parametrize(("draw", "rows"), [(normal, 20), (normal, 35), (banana, 35), (banana, 70)])
def test_a_flow_on_few_rows_is_never_far_behind_a_gaussian(draw, rows):
    for seed in range(6):
        rng, key = np.random.default_rng(100 * seed + rows), jax.random.key(seed)
        x, new = draw(rng, rows), draw(rng, 2048)
        model = d.fit(key, d.coupling_flow(key, 2), x, progress=False).model
        gaussian = stats.multivariate_normal(x.mean(0), np.cov(x.T))
        assert np.mean(gaussian.logpdf(new) - model.log_prob(new)) < 3, seed


@pytest.mark.parametrize("make", [d.coupling_flow, d.autoregressive_flow])
def test_the_prior_on_tails_is_on_the_weights_that_move_them(make):
    flow = make(KEY, 4, layers=2, hidden=(3,))
    ((path, precision),) = tail_precisions(flow).items()
    raw, build = unconstrain(flow)
    bias, far = path.replace("weight", "bias"), np.array([1e3, 1e6])[:, None] * np.ones(4)

    def powers(moved):
        layers = build(raw | {bias: raw[bias] + 0.3 * moved[:, 0]}).bijector.bijectors[0]
        return np.diff(np.log(layers.forward(far)), axis=0) / np.log(1e3)

    assert (powers(precision > 0) > 1.2).all()
    np.testing.assert_allclose(powers(precision == 0), 1, atol=0.01)


# For each: the number of conditions, and the mean and the Cholesky factor of the two columns.
REGRESSIONS = {
    "steep": (3, lambda c: c[:, :2] @ [[3, 0], [1, 2]], 0.3 * np.eye(2)),
    "more conditions than rows": (30, lambda c: c[:, :2] @ [[3, 0], [1, 2]], 0.3 * np.eye(2)),
    "no effect": (30, lambda c: 0 * c[:, :2], np.eye(2)),
    "only the difference shows it": (3, lambda c: c[:, :2] * [0.5, 0], [[1, 0], [1, 0.01]]),
    "a step": (3, lambda c: (c[:, :2] > 0) * [5, 0] + c[:, 1:] * [0, 1], [[1, 0], [1, 0.1]]),
}


@pytest.mark.parametrize("rows", [20, 40])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_conditional_flow_on_few_rows_finds_a_linear_trend(name, rows):
    width, mean, factor = REGRESSIONS[name]
    truth = stats.multivariate_normal(cov=np.array(factor) @ np.transpose(factor))
    for seed in range(3):
        rng, key = np.random.default_rng(seed), jax.random.key(seed)
        c, noise = rng.normal(size=(2048, width)), truth.rvs(2048, rng)
        if name == "a step":
            c[:, 0] = c[:, 0] > 0.5
        y, flow = mean(c) + noise, d.coupling_flow(key, 2, condition_features=width)
        model = d.fit(key, flow, y[:rows], condition=c[:rows], progress=False).model
        assert np.mean(truth.logpdf(noise) - model.log_prob(y, condition=c)) < 1, seed
