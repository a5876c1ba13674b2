import jax
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import stats

from bijectors import constraints
from distributions import (
    Independent,
    Layout,
    MultivariateNormal,
    Normal,
    StandardNormal,
    Structured,
    fit,
    fit_variational,
    load,
    save,
)

KEY = jax.random.key(0)
LAYOUT = Layout(
    {
        "mu": (),
        "theta": (2,),
        "tau": constraints.positive,
        "p": (constraints.simplex, (3,)),
        "L": (constraints.corr_cholesky, (3, 3)),
    }
)
MODEL = Structured(StandardNormal(LAYOUT.size), LAYOUT)
PAIR = Layout({"tau": constraints.positive, "mu": ()})


def normals():
    return Structured(Independent(Normal(np.zeros(2), np.ones(2))), PAIR)


def test_the_density_follows_from_the_dense_jacobian():
    def free(vector):
        values = LAYOUT.constrain(vector)
        below = values["L"][np.tril_indices(3, -1)]
        parts = values["mu"], values["theta"], values["tau"], values["p"][:2], below
        return jax.numpy.hstack(parts)

    @jax.jit
    def run(model):
        draws, log_prob = model.sample_and_log_prob(KEY, 4)
        vectors = LAYOUT.unconstrain(draws)
        return draws, log_prob, model.log_prob(draws), vectors, jax.vmap(jax.jacfwd(free))(vectors)

    draws, log_prob, scored, vectors, jacobians = run(MODEL)
    assert LAYOUT.size == 9
    assert draws["L"].shape == (4, 3, 3)
    true = stats.norm.logpdf(vectors).sum(1) - np.linalg.slogdet(jacobians)[1]
    np.testing.assert_allclose([log_prob, scored], [true, true], rtol=1e-4)


def test_values_broadcast_and_those_outside_score_minus_infinity():
    found = normals().log_prob({"mu": 1, "tau": np.array([2.0, -1.0]), "other": 0})
    np.testing.assert_allclose(found, stats.lognorm(1).logpdf([2, -1]) + stats.norm.logpdf(1), 1e-6)


def test_fit_takes_a_table_with_columns_in_any_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"mu": rng.integers(0, 50, 500), "tau": rng.lognormal(3, 0.2, 500)})
    result = fit(KEY, normals(), table, progress=False)
    columns = np.column_stack([np.log(table.tau), table.mu])
    np.testing.assert_allclose(result.model.distribution.base.loc, columns.mean(0), rtol=1e-4)
    np.testing.assert_allclose(result.model.distribution.base.scale, columns.std(0), rtol=1e-3)


@pytest.mark.slow
def test_a_log_density_of_dicts_is_fitted_with_the_constraints_log_det():
    def log_density(x):
        log_tau = jax.numpy.log(x["tau"])
        return norm.logpdf(log_tau, 2.0, 0.5) - log_tau + norm.logpdf(x["mu"], log_tau, 0.1) + 7

    model = Structured(MultivariateNormal(np.zeros(2), np.eye(2)), PAIR)
    result = fit_variational(KEY, model, log_density, progress=False)
    assert result.elbo == pytest.approx(7, abs=1e-3)
    draws = result.importance(KEY).resample(KEY, 2000)
    assert stats.kstest(draws["tau"], stats.lognorm(0.5, scale=np.e**2).cdf).pvalue > 0.01


def test_it_saves_and_lowers(tmp_path):
    layout = Layout({"x": constraints.interval(np.array([0.0, 1.0]), 3.0), "y": ()})
    for model in (MODEL, Structured(Independent(Normal(np.ones(3))), layout)):
        save(tmp_path / "model", model)
        loaded = load(tmp_path / "model")
        assert repr(loaded) == repr(model)
        assert jax.tree.structure(loaded) == jax.tree.structure(model)
    score = jax.jit(lambda model: model.log_prob(model.sample(KEY, 2)))
    assert jax.export.export(score, platforms=("cuda", "tpu"))(MODEL).out_avals[0].shape == (2,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Layout({}), "one or more"),
        (lambda: Layout([("mu", ())]), "takes a dict"),
        (lambda: Layout({"tau": "positive"}), "'tau' must be a shape"),
        (lambda: Layout({"p": constraints.simplex}), r"'p' .* \(constraint, shape\)"),
        (lambda: Layout({"L": (constraints.corr_cholesky, (2, 3))}), "'L' cannot be"),
        (lambda: Structured(StandardNormal(3), PAIR), "has 2 unconstrained numbers"),
        (lambda: Structured(Normal(np.zeros(2)), PAIR), "Independent"),
        (lambda: normals().log_prob({"mu": 0.0}), r"\['tau'\] are missing"),
        (lambda: normals().log_prob(np.ones(2)), "Expected a dict"),
        (lambda: fit(KEY, normals(), {"mu": np.ones(5), "tau": np.ones(4)}), "do not agree"),
        (lambda: fit(KEY, normals(), {"mu": [1, 2, 3], "tau": [1, -2, 3]}), "'tau'.* row 1"),
        (lambda: fit(KEY, normals(), {"mu": [1, 2, np.nan], "tau": [1, 2, 3]}), "'mu'.* row 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
