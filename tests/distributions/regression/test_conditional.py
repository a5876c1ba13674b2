"""`Conditional`, against the distributions that made its data and against statsmodels."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from benchmarks import growth
from distributions import Conditional, fit, plot

KEY = jax.random.key(0)


def waves(x):
    return stats.norm(np.sin(6 * x), 0.2 * np.exp(x))


def draw(truth, rows, features=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, features))
    return truth(*x.T).rvs(random_state=rng), x


def divergence(model, truth, features=1):
    """KL from the truth, on new rows."""
    y, x = draw(truth, 4000, features, seed=1)
    return np.mean(truth(*x.T).logpdf(y) - model.log_prob(y, condition=x))


def fitted(template, truth, rows=1000, features=1, terms="spline", converged=True, **options):
    y, x = draw(truth, rows, features)
    model = Conditional(KEY, template, features, terms=terms)
    result = fit(KEY, model, y, condition=x, progress=False, **options)
    assert result.converged == converged
    return result


@pytest.fixture(scope="module")
def wavy():
    return fitted(d.Normal(), waves)


def test_quantiles_tails_and_moments_follow_the_condition(wavy):
    x = np.linspace(0.05, 0.95, 7)[:, None]
    model, truth = wavy.model, waves(x[:, 0])
    assert divergence(model, waves) < 0.015
    assert_allclose(model.quantile(0.9, condition=x), truth.ppf(0.9), atol=0.15)
    assert_allclose(model.cdf(truth.ppf(0.3), condition=x), 0.3, atol=0.08)
    assert_allclose(model.stddev(condition=x), truth.std(), rtol=0.1)
    plain = model.at(x)
    assert (type(plain), plain.batch_shape) == (d.Normal, (7,))
    assert_allclose(plain.loc, model.mean(condition=x), atol=1e-6)


def test_smoothness_comes_from_the_data(wavy):
    def size(result):
        return result.aic / 2 + result.log_likelihood

    straight = fitted(d.Normal(), lambda x: stats.norm(3 * x))
    assert 2.9 < size(straight) < 6 < 9 < size(wavy) < 18


@pytest.mark.slow
def test_twelve_years_of_monthly_temperatures_keep_their_seasons():
    y = sm.datasets.elnino.load_pandas().data.iloc[:12, 1:].to_numpy().ravel()
    model = Conditional(KEY, d.Normal(), 1, terms={"loc": "spline"}, knots=60)
    model = fit(KEY, model, y, condition=np.arange(144), progress=False).model
    assert model.coefficients()["scale"] < y.std() / 4


def test_a_table_of_one_column_is_scored_as_it_is_fitted(wavy):
    y, x = draw(waves, 4000)
    scores = wavy.model.log_prob(pd.DataFrame({"y": y}), condition=x)
    assert_allclose(scores, wavy.model.log_prob(y, condition=x), rtol=0)


def test_the_units_of_data_and_condition_change_nothing(wavy):
    y, x = draw(waves, 1000)
    model = Conditional(KEY, d.Normal(), 1)
    model = fit(KEY, model, 5e-7 + 1e-9 * y, condition=1.7e9 + 3e8 * x).model
    far, near = model.at(1.7e9 + 3e8 * x), wavy.model.at(x)
    assert_allclose((np.asarray(far.loc, float) - 5e-7) / 1e-9, near.loc, atol=2e-3)
    assert_allclose(far.scale / 1e-9, near.scale, rtol=2e-3)


def test_curves_level_off_beyond_the_data(wavy):
    low, below, first, last, above, high = np.asarray(
        wavy.model.quantile([[0.03], [0.97]], condition=np.c_[[-1e30, -1, 0, 1, 2, 1e30]])
    ).T
    assert_allclose([low, high], [below, above])
    assert_allclose([below, above], [first, last], atol=0.8)


def test_saves_and_loads(wavy, tmp_path):
    d.save(tmp_path / "model.safetensors", wavy.model)
    loaded, (y, x) = d.load(tmp_path / "model.safetensors"), draw(waves, 4000)
    assert_allclose(loaded.log_prob(y, condition=x), wavy.model.log_prob(y, condition=x), rtol=0)


def test_a_checkpoint_resumes_the_choice_of_smoothness(wavy, tmp_path):
    with pytest.warns(d.ConvergenceWarning, match="after 10 steps"):
        first = fitted(d.Normal(), waves, steps=10, checkpoint=tmp_path / "fit", converged=False)
    resumed = fitted(d.Normal(), waves, checkpoint=tmp_path / "fit")
    assert_allclose(resumed.losses[:10], first.losses)
    assert_allclose(resumed.aic, wavy.aic, atol=0.3)


def test_tables_are_read_by_name(tmp_path):
    y, x = draw(lambda a, c: stats.norm(a - 3 * c, 0.1), 100, 2)
    table = pd.DataFrame({"a": x[:, 0], "c": x[:, 1], "y": y})
    model = Conditional(KEY, d.Normal(), 2, terms={"loc": "linear"})
    d.save(tmp_path / "model", fit(KEY, model, table["y"], condition=table[["a", "c"]]).model)
    model, backwards = d.load(tmp_path / "model"), table[["y", "c", "a"]]
    assert_allclose(model.mean(condition=backwards), x @ [1, -3], atol=0.1)
    assert_allclose(model.at({"c": 1, "a": 0}).loc, -3, atol=0.1)
    ax = plot.centiles(model, y, condition=backwards, against="c", at={"a": 0}, levels=[0.5])
    assert_allclose(np.polyfit(*ax.lines[0].get_data(), 1), [-3, 0], atol=0.1)
    with pytest.raises(ValueError, match="has no 'a'"):
        model.mean(condition=table[["y", "c"]])


def test_centile_curves_have_their_share_of_rows_below(wavy):
    y, x = draw(waves, 4000, seed=2)
    ax = plot.centiles(wavy.model, np.append(y, np.nan), condition=np.append(x, 0.5))
    shares = [np.mean(y < np.interp(x[:, 0], *line.get_data())) for line in ax.lines]
    assert_allclose(shares, [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97], atol=0.03)
    with pytest.raises(ValueError, match="between 0 and 1"):
        plot.centiles(wavy.model, y, condition=x, levels=[3, 50, 97])


def test_qq_by_range_shows_what_a_pooled_plot_hides():
    y, x = draw(lambda x: stats.norm(0, np.where(x < 0.5, 0.5, 1.3)), 4000)
    ax = plot.qq(Conditional(KEY, d.Normal(), 1), y, condition=x, ranges=[0, 0.5, 1])
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines[:2]]
    assert_allclose(slopes, [0.5, 1.3], rtol=0.05)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0 to 0.5", "0.5 to 1"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"terms": {"mu": "linear"}}, r"names 'mu'.*\['loc', 'scale'\]"),
        ({"terms": "cubic"}, "must be one of"),
        ({"knots": 1}, "at least 2"),
        ({"condition_features": 0}, "positive integer"),
        ({"template": d.coupling_flow(KEY, 2, layers=1)}, "takes no batch axes"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        Conditional(KEY, **{"template": d.Normal(), "condition_features": 1} | arguments)


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (lambda x: 1 - 2 * x, "column 1 of the condition is a linear function"),
        (np.ones_like, "column 1 of the condition is constant"),
        (lambda x: 1e9 + x**2, "column 1 of the condition is so far from zero"),
    ],
)
def test_columns_without_a_coefficient_are_named(second, words):
    y, x = draw(waves, 50)
    with pytest.raises(ValueError, match=words):
        fit(KEY, Conditional(KEY, d.Normal(), 2, terms="linear"), y, condition=np.c_[x, second(x)])


class Kinked(d.Distribution):
    center: jax.Array = b.param(default=0.0, role="location")
    width: jax.Array = b.param(b.constraints.positive, default=1.0, role="scale")

    def _log_prob(self, value, condition):
        return jax.scipy.stats.laplace.logpdf(value, self.center, self.width)

    def _sample(self, key, shape, dtype, condition):
        return self.center + self.width * jax.random.laplace(key, shape, dtype)


class TwoBranches:
    def __init__(self, x):
        self.share, self.parts = 0.2 + 0.6 * x, (stats.norm(x**2, 0.3), stats.norm(5 - x, 0.3))

    def rvs(self, random_state):
        first, second = (part.rvs(random_state=random_state) for part in self.parts)
        return np.where(random_state.random(len(first)) < self.share, first, second)

    def logpdf(self, y):
        return np.log(self.share * self.parts[0].pdf(y) + (1 - self.share) * self.parts[1].pdf(y))


TEMPLATES = {
    "own": (Kinked(), lambda x: stats.laplace(1e4 * np.sin(5 * x), 2e3)),
    "no location": (d.Gamma(), lambda x: stats.gamma(3 + 20 * x, 0, 1e5 * (2 - x))),
    "transformed": (
        d.Transformed(d.Normal(), b.Exp()),
        lambda x: stats.lognorm(0.3 + x / 2, 0, np.exp(9 + np.sin(4 * x))),
    ),
    "mixture": (d.Mixture([0.5, 0.5], d.Normal([0.0, 1.0], 1.0)), TwoBranches),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPLATES)
def test_any_template_finds_the_truth(name):
    template, truth = TEMPLATES[name]
    assert divergence(fitted(template, truth).model, truth) < 0.02


@pytest.mark.slow
def test_vector_events_and_a_correlation_that_moves():
    rng = np.random.default_rng(0)
    x, (u, v) = rng.uniform(-1, 1, 2000), rng.normal(size=(2, 2000))
    y = np.c_[u + 3 * x, 1e4 * (x * u + v)]
    model = Conditional(KEY, d.MultivariateNormal(np.zeros(2), np.eye(2)), 1, terms="linear")
    found = fit(KEY, model, y, condition=x).model.at([0.5])
    assert_allclose(found.loc / np.array([1, 1e4]), [1.5, 0], atol=0.1)
    assert_allclose(found.scale_tril / np.c_[[1, 1e4]], [[1, 0], [0.5, 1]], atol=0.1)


@pytest.mark.slow
def test_a_support_that_follows_the_condition():
    shifted = d.Transformed(d.Exponential(), b.Affine())
    assert Conditional(KEY, shifted, 1, terms={"base.rate": "linear"}).support.contains(-1.0) == 0
    model = Conditional(KEY, shifted, 1, terms={"bijector.shift": "linear"})
    raw, build = b.unconstrain(model)
    model = build(raw | {"terms.bijector.shift.weights": np.ones(1, np.float32)})
    assert model.support.contains(-1.0)
    assert_allclose(model.log_prob(-1.0, condition=[[-3.0], [0.0]]), [-2, -np.inf])


@pytest.mark.slow
def test_a_log_link_equals_statsmodels_gamma_regression():
    y, x = draw(lambda a, c: stats.gamma(4, 0, 1e3 * np.exp(a - 2 * c)), 500, 2)
    x = x * [1e-3, 1e3] + [0, 5e3]
    result = fit(KEY, Conditional(KEY, d.Gamma(), 2, terms={"rate": "linear"}), y, condition=x)
    found, family = result.model.coefficients(), sm.families.Gamma(sm.families.links.Log())
    glm = sm.GLM(y, sm.add_constant(x), family)
    best = glm.fit(tol=1e-12).params
    errors = np.sqrt(np.diag(np.linalg.inv(-glm.hessian(best, 1 / found["concentration"]))))
    assert_allclose(found["rate.slope"], -best[1:], rtol=1e-3)
    assert_allclose(result.standard_errors()["rate.slope"], errors[1:], rtol=2e-3)


@pytest.mark.slow
def test_sixty_rows_do_not_make_the_tails_vanish():
    model = fitted(d.SinhArcsinhNormal(), waves, rows=60).model
    assert divergence(model, waves) < 0.3


@pytest.mark.slow
def test_additive_curves_of_a_skewed_a_binary_and_a_useless_feature():
    def features(x):
        return np.c_[np.exp(4 * stats.norm.ppf(x[:, 0])), x[:, 1] > 0.5, x[:, 2]]

    def truth(a, c, _):
        return stats.norm(np.tanh(stats.norm.ppf(a)) + (c > 0.5), 0.3)

    (y, x), (_, new) = draw(truth, 1000, 3), draw(truth, 1000, 3, seed=1)
    model = fit(KEY, Conditional(KEY, d.Normal(), 3), y, condition=features(x)).model
    assert np.std(model.at(features(new)).loc - truth(*new.T).mean()) < 0.04


@pytest.mark.slow
def test_a_network_learns_an_interaction_in_any_units():
    def truth(a, c):
        return stats.norm(1e6 + 8e3 * (a - 0.5) * (c - 0.5), 300)

    model = fitted(d.Normal(), truth, 3000, 2, {"loc": "network", "scale": "spline"}).model
    assert divergence(model, truth, 2) < 0.05


@pytest.mark.slow
def test_splines_in_minibatches_and_inside_another_model():
    y, x = draw(waves, 1000)
    model = d.Transformed(Conditional(KEY, d.Normal(), 1), b.Exp())
    model = fit(KEY, model, np.exp(y), condition=x, batch_size=250, progress=False).model
    assert divergence(model.base, waves) < 0.02


@pytest.mark.slow
def test_the_dutch_boys_score_as_in_gamlss(shared_data):
    score, _, _, misses = growth.measure(shared_data)
    assert score >= -1.966
    assert np.abs(misses).max() < 2.5


def test_residuals_of_one_size_are_no_sign_of_trouble():
    model = d.Conditional(KEY, d.Normal(), 1, terms={"loc": "linear"})
    result = d.fit(KEY, model, [0.0, 2.0, 4.0, 6.0], condition=[0, 0, 1, 1])
    assert result.converged
    assert float(result.model.coefficients()["scale"]) == pytest.approx(1, abs=1e-5)
