"""The laws of `test_fits.py` that apply to variational fits."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.experimental.ode import odeint

import distributions as d
from distributions.numpyro import fit_posterior
from tests.laws.subjects import KEY, rng_for

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def through_jit(y):
    return jax.jit(lambda mean: jnp.square(y - mean).sum() / 2)


def through_odeint(y):
    def slope(total, t, mean):
        return jnp.square(y - mean).sum() / 2

    return lambda mean: odeint(slope, 0.0, jnp.array([0.0, 1.0]), mean)[-1]


@pytest.mark.parametrize("hidden", [through_jit, through_odeint])
def test_no_memory_of_data_that_a_model_closes_over(hidden):
    rng, y = rng_for("closure", hidden.__name__), None

    def model():
        numpyro.factor("y", -hidden(y)(numpyro.sample("mean", dist.Normal(0.0, 1.0))))

    for center in rng.uniform(2, 5) * np.array([1, -1]):
        y = jnp.asarray(rng.normal(center, size=24))
        draws = fit_posterior(KEY, model, progress=False).sample(KEY, 4000)["mean"]
        np.testing.assert_allclose([draws.mean(), draws.std()], [y.sum() / 25, 0.2], atol=0.02)


def test_units():
    rng = rng_for("variational units")
    for scale in 10.0 ** (rng.uniform(6, 9) * np.array([1, -1])):
        target = d.Normal(300 * scale, scale)
        result = d.fit_variational(KEY, d.Normal(), target.log_prob, progress=False)
        found = (result.model.loc - target.loc) / scale, result.model.scale / scale
        np.testing.assert_allclose(found, [0, 1], atol=0.03)
        assert (result.converged, result.warnings) == (True, ())


def test_converged_means_no_warning():
    with pytest.warns(d.ConvergenceWarning) as caught:
        result = d.fit_variational(KEY, d.Normal(), d.Gumbel().log_prob, steps=2, progress=False)
    assert not result.converged
    assert len(result.warnings) == len(caught)
