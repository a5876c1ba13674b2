"""A fit that is wrong says so, and a sound one says nothing."""

import jax
import numpy as np
import pytest
from scipy import stats

import bijectors as b
import distributions as d
from tests.distributions.fitting.small_flow import CONDITION, DATA, fitted

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("error")


def rng():
    return np.random.default_rng(0)


def test_never_returns_a_model_that_its_constructor_refuses(tmp_path):
    model, x = d.Transformed(d.Normal(), b.Inverse(b.BoxCox(0.0))), rng().exponential(size=1000)
    with pytest.warns(d.ConvergenceWarning, match=r"constructor refuses.*freeze='bijector\."):
        result = d.fit(KEY, model, x)
    assert not result.converged
    assert np.isfinite(result.model.sample(KEY, 1000)).all()
    d.save(tmp_path / "model", result.model)


@pytest.mark.parametrize(
    ("model", "x", "words"),
    [
        (d.StudentT(5.0), rng().uniform(size=2000), "'df' goes to infinity"),
        (d.StudentT(5.0), np.append(np.zeros(1500), rng().normal(size=500)), "goes to 0"),
        (d.SinhArcsinhNormal(), rng().exponential(size=40), "goes to"),
        (
            d.Mixture([0.5, 0.5], d.Normal([0.0, 1.0], [1.0, 1.0])),
            np.append(np.full(300, 5.0), rng().normal(size=700)),
            "scale' goes to 0",
        ),
    ],
    ids=["light tails", "ties", "a hard edge", "a point mass"],
)
def test_says_when_the_likelihood_has_no_maximum(model, x, words):
    with pytest.warns(d.ConvergenceWarning, match=f"no maximum.*{words}"):
        assert not d.fit(KEY, model, x).converged


@pytest.mark.parametrize("df", [0.7, 3, 20])
def test_a_maximum_far_from_the_start_is_no_runaway(df):
    x = rng().standard_t(df, 20_000)
    result = d.fit(KEY, d.StudentT(5.0), x)
    assert result.converged
    assert result.losses[-1] <= -stats.t.logpdf(x, *stats.t.fit(x)).mean() + 1e-5


@pytest.mark.parametrize(
    ("second", "words"),
    [(1.8 * DATA[:, 0] + 32, "exact linear relation"), (np.maximum(DATA[:, 1], 1), "point mass")],
)
def test_a_flow_has_no_maximum_on_a_plane_or_on_points(second, words):
    with pytest.warns(d.ConvergenceWarning) as warnings:
        result = fitted(data=np.column_stack([DATA[:, 0], second]), condition=CONDITION, steps=20)
    assert any("no maximum" in (text := str(w.message)) and words in text for w in warnings)
    assert not result.converged


def test_data_too_large_to_copy_may_not_change_before_its_standard_errors(monkeypatch):
    monkeypatch.setattr("distributions.fitting.information._MOST_COPIED", 100)
    x = rng().normal(size=400)
    result = d.fit(KEY, d.Normal(), x)
    assert result.standard_errors()["loc"] == pytest.approx(x.std() / 20, rel=1e-3)
    result = d.fit(KEY, d.Normal(), x)
    x[-1] += 1
    with pytest.raises(ValueError, match="changed since the fit"):
        result.standard_errors()


def test_standard_errors_are_of_the_data_as_it_was():
    x, weights = rng().normal(size=400).astype(np.float32), np.ones(400, np.float32)
    result, expected = d.fit(KEY, d.Normal(), x, weights=weights), x.std() / 20
    x *= 2
    weights *= 3
    assert result.standard_errors()["loc"] == pytest.approx(expected, rel=1e-3)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    result = d.fit(KEY, d.Normal(), [1.0, 2.0, 4.0], checkpoint="~/fit.safetensors")
    d.save("~/model.safetensors", result.model)
    assert d.load("~/model.safetensors").loc == result.model.loc
    assert {path.name for path in home.iterdir()} == {"fit.safetensors", "model.safetensors"}
    assert list(tmp_path.iterdir()) == [home]


@pytest.mark.parametrize("options", [{}, {"batch_size": 64}], ids=["L-BFGS", "Adam"])
def test_fits_under_strict_rank_promotion(options):
    x = rng().normal([5, -5], size=(300, 2))
    with jax.numpy_rank_promotion("raise"):
        result = d.fit(KEY, d.Normal(np.zeros(2), np.ones(2)), x, progress=False, **options)
        errors = result.standard_errors()["loc"]
    np.testing.assert_allclose(result.model.loc, x.mean(0), atol=0.02)
    np.testing.assert_allclose(errors, x.std(0) / np.sqrt(300), rtol=0.05)
