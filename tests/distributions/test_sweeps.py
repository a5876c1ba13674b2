"""Seeded sweeps. XLA rounds differently at each batch size, so there are several."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
import distributions as d
from distributions.testing import check_distribution


def test_students_quantile_on_the_grid_of_percentiles():
    p = np.linspace(0.01, 0.99, 99)
    assert_allclose(d.StudentT(3.0).quantile(p), stats.t(3).ppf(p), rtol=1e-5, atol=1e-6)


# The families whose quantile is a search: ours and SciPy's cdf, from two positive numbers.
SEARCHED = {
    "StudentT": (lambda a, c: d.StudentT(a, 0.0, c), lambda x, a, c: stats.t.cdf(x / c, a)),
    "Gamma": (d.Gamma, lambda x, a, c: stats.gamma.cdf(x * c, a)),
    "Beta": (lambda a, c: d.Beta(a, c + 1), lambda x, a, c: stats.beta.cdf(x, a, c + 1)),
    "Mixture": (
        lambda a, c: d.Mixture([0.16, 0.84], [d.Normal(-a, c), d.Logistic(c, a)]),
        lambda x, a, c: 0.16 * stats.norm.cdf(x, -a, c) + 0.84 * stats.logistic.cdf(x, c, a),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 7, 999])
@pytest.mark.parametrize(("make", "cdf"), SEARCHED.values(), ids=SEARCHED)
def test_quantile_and_cdf_over_dense_grids(make, cdf, size):
    @jax.jit
    def run(p, *parameters):
        x = make(*parameters).quantile(p)
        return x, make(*parameters).cdf(x)

    rng = np.random.default_rng(size)
    for _ in range(200 if size < 100 else 12):
        parameters = np.exp(rng.uniform(-1, 3, 2)).round(1).astype("f4")
        p = (rng.permutation(np.arange(1, 1000))[:size] / 1000).astype("f4")
        x, back = np.array(run(p, *parameters), float)
        expected = cdf(x, *parameters.astype(float))
        assert_allclose([p, back], [expected] * 2, rtol=2e-5, err_msg=str(parameters))


def random_composite(rng):
    def shape():
        return rng.uniform(0.7, 1.6)

    def over_reals():
        base = rng.choice([d.Normal, d.Logistic, d.Gumbel, d.Laplace])(rng.normal(), shape())
        maps = [
            b.Affine(rng.normal(), -shape()),
            b.SinhArcsinh(rng.normal() / 2, shape()),
            b.YeoJohnson(shape()),
            b.LeakyReLU(shape() / 2),
            b.Asinh(),
        ]
        return d.Transformed(base, b.Sequential([maps[k] for k in rng.permutation(5)[:2]]))

    def ending(base):
        maps = [b.Softplus(), b.ELU(shape()), b.Sequential([b.Asinh(), b.Sigmoid(-1.0, shape())])]
        return d.Transformed(base, maps[rng.integers(3)])

    def mixture(base):
        other = [d.Uniform(2.0, 2 + shape()), d.Normal(-4.0, shape() / 10)][rng.integers(2)]
        return d.Mixture(rng.dirichlet([4, 4]), [base, other])

    def truncated(base):
        return d.Truncated(base, -shape(), 2 + shape())

    model = over_reals()
    for k in rng.permutation(3)[:2]:
        model = (ending, mixture, truncated)[k](model)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_composites_against_quadrature(seed):
    check_distribution(random_composite(np.random.default_rng(seed)))
