"""Data that a fit can easily get wrong without a word, against SciPy or a known truth."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import bijectors as b
import distributions as d
from distributions.training import checkpoint

KEY = jax.random.key(0)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]


def rng(seed=0):
    return np.random.default_rng(seed)


def small_flow(features, **options):
    return d.coupling_flow(KEY, features, layers=2, hidden=(16,), **options)


def fit(model, data, **options):
    return d.fit(KEY, model, data, progress=False, **options)


def pinball(q):
    def loss(model, data, condition, key):
        return jnp.maximum(q * (data - model.loc), (q - 1) * (data - model.loc))

    return loss


def decayed(rate):
    table = jnp.array([rate, 1.0])
    return lambda model, x, c, key: (
        (x - model.loc) ** 2 + jax.jit(lambda m: table[0] * m**2)(model.loc)
    )


@pytest.mark.parametrize(
    ("first", "again", "other"),
    [(pinball(0.1), pinball(0.1), pinball(0.9)), (decayed(1e-6), decayed(1e-6), decayed(2e-6))],
)
def test_a_checkpoint_knows_all_that_its_loss_closes_over(first, again, other, tmp_path):
    options = {"freeze": "scale", "checkpoint": tmp_path / "fit"}
    x = rng().normal(size=500)
    result = fit(d.Normal(), x, loss=first, **options)
    jax.clear_caches()
    assert fit(d.Normal(), x, loss=again, **options).model.loc == result.model.loc
    with pytest.raises(ValueError, match="another loss"):
        fit(d.Normal(), x, loss=other, **options)


def test_a_url_is_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("gs://bucket/fit.safetensors", tmp_path.__class__("s3://bucket/fit")):
        for call in (
            lambda url=url: fit(d.Normal(), [1.0, 2.0], checkpoint=url),
            lambda url=url: d.save(url, d.Normal()),
            lambda url=url: d.load(url),
        ):
            with pytest.raises(ValueError, match="is a URL"):
                call()
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_that_cannot_be_written_loses_no_fit(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match=r"file/fit' cannot be written"):
        fit(d.Normal(), [1.0, 3.0], checkpoint=tmp_path / "file" / "fit")

    def full(path, data):
        raise OSError("No space left on device")

    monkeypatch.setattr(checkpoint, "write_atomically", full)
    with pytest.warns(d.ConvergenceWarning, match="could not be written.*No space"):
        assert fit(d.Normal(), [1.0, 3.0], checkpoint=tmp_path / "fit").model.loc == 2


def test_a_timestamp_is_as_good_a_condition_as_its_remainder(tmp_path):
    t = rng().uniform(0, 100, (3000, 1))
    y, times = t / 20 + 0.1 * rng(1).normal(size=t.shape), 1.7e9 + t
    model = fit(small_flow(1, condition_features=1), y[:2000], condition=times[:2000]).model
    d.save(tmp_path / "model", model)
    for each in (model, d.load(tmp_path / "model"), d.Transformed(model.base, model.bijector)):
        score = each.log_prob(y[2000:], condition=times[2000:]).mean()
        assert score == pytest.approx(-stats.norm(0, 0.1).entropy(), abs=0.07)
    with pytest.raises(ValueError, match="float32 rounds away"):
        jax.jit(lambda c: model.log_prob(y, condition=c))(times)


def test_held_out_rows_of_wide_data_score_as_fresh_ones():
    x = rng().normal(size=(2150, 60)) @ rng(1).normal(size=(60, 60)) / 8
    result = fit(small_flow(60), x[:150])
    fresh = -np.asarray(result.model.log_prob(x[150:]))
    assert abs(result.validation_losses.min() - fresh.mean()) < 3 * fresh.std() / 15**0.5


@pytest.mark.parametrize("options", [{"batch_size": 256}, {"validation_fraction": 0.1}])
def test_a_truncation_moves_with_the_units(options):
    x = stats.truncnorm(0, np.inf, 5e4, 1e4).rvs(20_000, random_state=0)
    base = fit(d.Truncated(d.Normal(), low=5e4), x, **options).model.base
    assert (base.loc, base.scale) == (pytest.approx(5e4, abs=1500), pytest.approx(1e4, rel=0.06))


def beta_fit(x):
    return stats.beta(*stats.beta.fit(x, floc=0, fscale=1))


def gamma_fit(x):
    return stats.gamma(*stats.gamma.fit(x, floc=0))


@pytest.mark.parametrize(
    ("model", "x", "best"),
    [
        (d.Beta(1.0, 1.0), rng().beta(0.3, 0.3, 1000), beta_fit),
        (d.Gamma(1.0), rng().gamma(0.05, size=1000), gamma_fit),
    ],
)
def test_values_that_float32_would_round_onto_a_bound(model, x, best):
    result = fit(model, x)
    assert result.log_likelihood == pytest.approx(best(x).logpdf(x).sum(), abs=1e-3)
    assert np.isfinite(result.model.log_prob(x)).all()


@pytest.mark.parametrize("model", [d.Beta(1.0, 1.0), d.Gamma(1.0)])
def test_values_that_differ_in_their_sixth_digit(model):
    x = 0.5 + 1e-6 * rng().normal(size=200)
    # At such a concentration both families are normal.
    best = stats.norm.logpdf(x, x.mean(), x.std()).sum()
    assert fit(model, x).log_likelihood == pytest.approx(best, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_fitted_threshold_leaves_its_data_inside(seed):
    x = 3.3 * stats.pareto(2.5).rvs(500, random_state=seed)
    model = d.Transformed(d.Exponential(), b.Sequential([b.Exp(), b.Affine()]))
    with warnings.catch_warnings(action="ignore", category=d.ConvergenceWarning):
        fitted = fit(model, x, freeze="*.shift").model
    assert np.isfinite(fitted.log_prob(x)).all()
    assert fitted.support.low == pytest.approx(x.min(), rel=1e-3)


U, V = rng().normal(size=(2, 1000))
BINS = 1.0 * (U > 0.5)
NO_MAXIMUM = {
    "events at one time": (
        d.Weibull(1.0),
        d.Censored.right(np.where(U > 0, 5.0, 5 * stats.norm.cdf(V)), U <= 0),
        None,
    ),
    "two bins": (d.Normal(), d.Censored(BINS, BINS + 1), None),
    "a floor": (d.Conditional(KEY, d.Normal(), 1), np.maximum(U + V / 2, 0), U),
    "a line": (d.Conditional(KEY, d.Normal(), 1), 2 * U + 1, U),
    "a linear line": (d.Conditional(KEY, d.Normal(), 1, terms={"loc": "linear"}), 2 * U + 1, U),
    "half zeros": (small_flow(2), np.c_[U, np.maximum(V, 0)], None),
    "a sum": (d.MultivariateNormal(np.zeros(3), np.eye(3)), np.c_[U, V, U + V], None),
    "a sum in float32": (
        d.MultivariateNormal(np.zeros(3), np.eye(3)),
        np.c_[U, V, U + V].astype(np.float32),
        None,
    ),
}


@pytest.mark.parametrize("name", NO_MAXIMUM)
def test_no_maximum(name):
    model, data, condition = NO_MAXIMUM[name]
    with pytest.warns(d.ConvergenceWarning, match="no maximum") as caught:
        result = fit(model, data, condition=condition)
    assert not result.converged
    assert [f"fit: {text}" for text in result.warnings] == [str(w.message) for w in caught]


def test_intervals_that_are_very_narrow_or_very_wide():
    z = U[:200]
    exact = stats.norm.logpdf(z, z.mean(), z.std()).sum()
    narrow = fit(d.Normal(), d.Censored(z, z + 1e-9))
    assert narrow.log_likelihood == pytest.approx(exact + 200 * np.log(1e-9), abs=1e-3)
    low, over = np.minimum(z, V[:200]), z > V[:200]
    expected = stats.norm.fit(stats.CensoredData.right_censored(low, over))
    wide = fit(d.Normal(), d.Censored(low, np.where(over, 1e9, low))).model
    np.testing.assert_allclose([wide.loc, wide.scale], expected, atol=1e-3)


@pytest.mark.parametrize("first", [0.0, 10.0])
def test_sectors_of_any_turn(first):
    angles, width = rng().vonmises(3.0, 2.0, 4000), np.pi / 4
    low = first + (angles - first) % (2 * np.pi) // width * width
    result = fit(d.VonMises(), d.Censored(low, low + width))
    truth = stats.vonmises(float(result.model.concentration), float(result.model.loc))
    masses = truth.cdf(low + width) - truth.cdf(low)
    assert result.log_likelihood == pytest.approx(np.log(masses).sum(), abs=0.01)
    assert np.cos(result.model.loc - 3.0) > 0.998
    assert result.model.concentration == pytest.approx(2.0, abs=0.15)


def test_float64_stays_off_the_default_device(monkeypatch):
    from distributions.fitting import surface

    places, evaluate = set(), surface._evaluate

    def spy(*arguments):
        places.update((result := evaluate(*arguments)).devices())
        return result

    monkeypatch.setattr(surface, "_evaluate", spy)
    host, other = jax.devices("cpu")[:2]
    with jax.default_device(other):
        model = fit(d.Transformed(d.Normal(), b.Exp()), np.exp(U)).model
    assert places == {host}
    assert (model.base.loc.dtype, model.base.loc.devices()) == (np.float32, {other})


@pytest.mark.parametrize("mapped", [False, True])
def test_minibatches_reach_the_maximum_on_heavy_tails(mapped, tmp_path):
    x = rng().lognormal(0, 2, 4_300_000 if mapped else 20_000).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    data = np.load(tmp_path / "x.npy", mmap_mode="r") if mapped else x
    result = fit(d.Normal(), data, batch_size=None if mapped else 256)
    assert result.converged
    expected = x.mean(dtype=float), x.std(dtype=float)
    np.testing.assert_allclose([result.model.loc, result.model.scale], expected, rtol=1e-3)


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_a_mixtures_components_does_not_matter(order):
    peaked = d.Mixture([0.5, 0.5], [d.Uniform(0.0, 1000.0), d.Normal()][::order])
    for seed in range(12):
        noise = np.random.default_rng(seed)
        x = np.r_[noise.normal(500, 1, 170), noise.uniform(0, 1000, 30)]
        peak = fit(peaked, x).model.components[::order][1]
        np.testing.assert_allclose([peak.loc, peak.scale], [500, 1], atol=0.25)
    fixed = d.Mixture([0.3, 0.7][::order], d.Normal(np.zeros(2), np.ones(2)))
    model = fit(fixed, np.r_[U[:140], 5 + V[:60]], freeze="weights").model
    np.testing.assert_allclose(model.components.loc[::order], [5, 0], atol=0.3)


def test_a_threshold_under_an_infinite_density_has_no_maximum():
    model = d.Transformed(d.Weibull(), b.Affine())
    with pytest.warns(d.ConvergenceWarning, match="no maximum.*bound nears a row"):
        fit(model, rng().weibull(0.7, 200), freeze="bijector.scale")
    assert fit(model, 100 + rng().weibull(2.0, 200), freeze="bijector.scale").converged


def test_counts_as_weights_cannot_be_split():
    levels, counts = np.unique(rng().poisson([2, 3], (50_000, 2)), axis=0, return_counts=True)
    with pytest.raises(ValueError, match=r"6% of the weight.*np\.repeat"):
        fit(small_flow(2), levels, weights=counts)


def test_repeated_rows_are_no_detail_that_a_flow_misses():
    assert fit(small_flow(2), np.repeat(np.c_[U, V][:200], 10, 0)).converged


@pytest.mark.parametrize("batch_size", [None, 256])
def test_a_row_without_weight_may_hold_anything(batch_size):
    x, weights = np.append(U, 1e30), np.append(np.ones(1000), 0)
    model = fit(d.Normal(), x, weights=weights, batch_size=batch_size).model
    np.testing.assert_allclose([model.loc, model.scale], [U.mean(), U.std()], atol=1e-3)
