"""Small models, optimised to convergence. Most tests share a shape, and so one compilation."""

import pickle

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from bijectors import Affine, Exp, Sequential, SinhArcsinh
from distributions import (
    ConvergenceWarning,
    Exponential,
    Laplace,
    Mixture,
    MultivariateNormal,
    Normal,
    SinhArcsinhNormal,
    StandardNormal,
    Transformed,
    fit,
)
from distributions.training import lbfgs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KEY = jax.random.key(0)
Z = np.random.default_rng(0).normal(size=63)
X = 2 + 0.5 * np.sinh((np.arcsinh(Z) + 0.4) * 1.5)


def jones_pewsey_log_likelihood(theta, x):
    loc, scale, skewness, tailweight = theta
    z = (x - loc) / scale
    u = np.arcsinh(z) / tailweight - skewness
    slope = np.cosh(u) / (tailweight * scale * np.hypot(1, z))
    return np.sum(stats.norm.logpdf(np.sinh(u)) + np.log(slope))


def natural(model):
    return np.array([model.loc, model.scale, model.skewness, model.tailweight], float)


@pytest.fixture(scope="module")
def best():
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 10_000}
    return optimize.minimize(
        lambda theta: -jones_pewsey_log_likelihood(theta, X),
        [2, 0.5, 0.4, 1.5],
        method="Nelder-Mead",
        options=options,
    ).x


def test_reaches_scipys_maximum(best):
    result = fit(KEY, SinhArcsinhNormal(), X)
    assert result.converged
    np.testing.assert_allclose(natural(result.model), best, rtol=1e-3)
    assert -len(X) * result.losses[-1] == pytest.approx(jones_pewsey_log_likelihood(best, X), 1e-5)
    assert result.validation_losses.shape == (0,)


def test_glass_fibres(shared_data):
    x = np.loadtxt(shared_data / "glass_fibre.csv", skiprows=1, dtype=np.float32)
    model = fit(KEY, SinhArcsinhNormal(), x).model
    assert jones_pewsey_log_likelihood(natural(model), x) == pytest.approx(-10.0090, abs=0.01)


def test_sp500():
    from arch.data import sp500

    returns = 100 * np.log(sp500.load()["Adj Close"]).diff().dropna()
    model = fit(KEY, SinhArcsinhNormal(), returns.astype(np.float32)).model
    found = jones_pewsey_log_likelihood(natural(model), returns.to_numpy())
    assert found == pytest.approx(-7416.497, abs=0.05)


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e6, 0), (1e-25, 0), (1e25, -1e27)])
def test_any_units(best, scale, shift):
    found = natural(fit(KEY, SinhArcsinhNormal(), shift + scale * X).model)
    np.testing.assert_allclose((found - [shift, 0, 0, 0]) / [scale, scale, 1, 1], best, rtol=1e-3)


@pytest.mark.parametrize("data", [1e9 + X, 10**15 + np.round(1e6 * X).astype(np.int64)])
def test_a_mean_that_float32_cannot_resolve_needs_float64(best, data):
    with pytest.raises(ValueError, match="float32 cannot hold its location"):
        fit(KEY, SinhArcsinhNormal(), data)
    with jax.enable_x64(True):
        result = fit(KEY, SinhArcsinhNormal(), data)
        np.testing.assert_allclose(natural(result.model)[2:], best[2:], rtol=1e-3)
    assert result.converged


@pytest.mark.slow
def test_a_composed_model_in_any_units(best):
    model = Transformed(StandardNormal(), Sequential([SinhArcsinh(), Affine(scale=-1.0)]))
    fitted = fit(KEY, model, 1e9 + 1e6 * X).model
    shape, affine = fitted.bijector.bijectors
    found = [(affine.shift - 1e9) / 1e6, -affine.scale / 1e6, -shape.skewness, shape.tailweight]
    np.testing.assert_allclose(found, best, rtol=1e-3)
    assert jax.tree.structure(fitted) == jax.tree.structure(model)


def test_a_start_behind_another_bijector():
    x = np.exp(20 + 0.1 * Z)
    base = fit(KEY, Transformed(Normal(), Exp()), x).model.base
    np.testing.assert_allclose([base.loc, base.scale], stats.norm.fit(np.log(x)), rtol=1e-4)


def test_zeros_on_a_closed_bound():
    x = np.append(1e-8 * np.exp(Z), 0)
    assert fit(KEY, Exponential(), x).model.rate == pytest.approx(1 / x.mean(), rel=1e-4)


def test_ties_at_a_kink_do_not_stall_the_other_parameter():
    x = np.round(X)
    result = fit(KEY, Laplace(), x)
    assert result.converged
    np.testing.assert_allclose([result.model.loc, result.model.scale], stats.laplace.fit(x), 2e-3)
    with pytest.warns(UserWarning, match=r"determines \['loc'\]"):
        errors = result.standard_errors()
    assert np.isnan(errors["loc"])
    assert errors["scale"] == pytest.approx(stats.laplace.fit(x)[1] / np.sqrt(len(x)), rel=1e-2)


def test_weights_count_rows():
    counts = np.random.default_rng(1).integers(0, 5, len(X))
    repeated = np.repeat(1e4 * X, counts)
    result = fit(KEY, Normal(), 1e4 * X, weights=counts)
    np.testing.assert_allclose(
        [result.model.loc, result.model.scale], stats.norm.fit(repeated), 1e-4
    )
    error = repeated.std() / np.sqrt(counts.sum())
    expected = {"loc": error, "scale": error / np.sqrt(2)}
    assert pickle.loads(pickle.dumps(result)).standard_errors() == pytest.approx(expected, rel=1e-3)


def test_frozen_parameters_keep_every_bit():
    result = fit(KEY, Normal(loc=0.1), 1000 + X, freeze="loc")
    assert result.model.loc == np.float32(0.1)
    assert result.model.scale == pytest.approx(np.sqrt(np.mean((1000 + X - 0.1) ** 2)), rel=1e-4)
    with pytest.raises(ValueError, match="no free parameters"):
        fit(KEY, Normal(), X, freeze=["*"])


def test_standard_errors_match_finite_differences(best):
    h = 1e-4 * np.eye(4)

    def second(a, b):
        signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        return sum(s * t * jones_pewsey_log_likelihood(best + s * a + t * b, X) for s, t in signs)

    information = -np.array([[second(a, b) for a in h] for b in h]) / 4e-8
    errors = fit(KEY, SinhArcsinhNormal(), X).standard_errors()
    assert list(errors) == ["loc", "scale", "skewness", "tailweight"]
    expected = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(list(errors.values()), expected, rtol=5e-3)


@pytest.mark.slow
def test_multivariate_normal_in_float64(x64):
    x = np.column_stack([1e9 + Z, 1e-3 * (Z + X)])
    result = fit(KEY, MultivariateNormal(np.zeros(2), np.eye(2)), x)
    np.testing.assert_allclose(result.model.loc, x.mean(0), rtol=1e-10)
    expected = np.linalg.cholesky(np.cov(x.T, bias=True))
    np.testing.assert_allclose(result.model.scale_tril, expected, rtol=1e-6)
    np.testing.assert_allclose(result.standard_errors()["loc"], x.std(0) / np.sqrt(len(x)), 1e-6)


@pytest.mark.parametrize(
    "components", [Normal(np.zeros(2), np.ones(2)), [Normal(), Normal()]], ids=["batch", "list"]
)
@pytest.mark.slow
def test_identical_components_find_their_clusters(components):
    left, right = 1e4 + 3 * Z[:42], 1.1e4 + Z[42:]  # So far apart that each is fitted alone.
    result = fit(KEY, Mixture([0.5, 0.5], components), np.append(right, left))
    assert result.converged
    np.testing.assert_allclose(result.model.weights, [2 / 3, 1 / 3], rtol=1e-3)
    found = np.hstack(jax.tree.leaves(result.model.components)).reshape(2, 2)
    expected = np.array([stats.norm.fit(left), stats.norm.fit(right)])
    np.testing.assert_allclose(found, expected if type(components) is list else expected.T, 1e-3)


def test_parameters_that_floats_cannot_hold_are_never_returned():
    with pytest.raises(ValueError, match="float32 cannot hold"):
        fit(KEY, SinhArcsinhNormal(), 1e-60 * X)
    with pytest.warns(ConvergenceWarning, match="returned unfitted"):
        result = fit(KEY, Exponential(), 1e-60 * abs(X))
    assert not result.converged
    assert result.model.rate == 1


def test_too_few_steps():
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        result = fit(KEY, SinhArcsinhNormal(), X, steps=2)
    assert not result.converged
    assert len(result.losses) == 2


def test_a_likelihood_without_a_maximum_is_not_converged():
    with pytest.warns(ConvergenceWarning):
        result = fit(KEY, SinhArcsinhNormal(), np.append(np.zeros(60), [-1, 1, 2]))
    assert not result.converged
    assert np.isfinite(natural(result.model)).all()


def test_resumes_from_a_checkpoint_after_ctrl_c(tmp_path, monkeypatch, best):
    path = tmp_path / "fit.safetensors"
    with pytest.warns(ConvergenceWarning, match="after 3 steps"):
        early = fit(KEY, SinhArcsinhNormal(), X, steps=3, checkpoint=path)

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(lbfgs, "_run", interrupt)
        with pytest.warns(ConvergenceWarning, match="interrupted after 3 steps"):
            stopped = fit(KEY, SinhArcsinhNormal(), X, checkpoint=path)
    np.testing.assert_array_equal(natural(stopped.model), natural(early.model))

    result = fit(KEY, SinhArcsinhNormal(), X, checkpoint=path)
    np.testing.assert_array_equal(result.losses[:3], early.losses)
    np.testing.assert_allclose(natural(result.model), best, rtol=1e-3)
