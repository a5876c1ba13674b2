"""`check_distribution` passes right distributions, and names the fault of wrong ones."""

import jax
import jax.numpy as jnp
import pytest

import bijectors as b
import distributions as d
from distributions.testing import check_distribution


class Laplace(d.Distribution):
    """A standard Laplace in each coordinate, with one mistake."""

    fault: str = b.static(default="")
    event_shape: tuple = b.static(default=())

    def _log_prob(self, value, condition):
        offset = {"peak": 5.7, "slightly": 1e-3, "mass": 0.05}.get(self.fault, 0)
        each = -jnp.abs(value) - jnp.log(2.0)
        return (each.sum(-1) if self.event_shape else each) + offset

    def _sample(self, key, shape, dtype, condition):
        x = jax.random.laplace(key, shape + self.event_shape, dtype)
        match self.fault:
            case "wide":
                return 1.1 * x
            case "clipped":
                return jnp.where(jnp.abs(x) > 6, x / 2, x)
            case "dependent":
                return jnp.abs(x) * jnp.sign(x[..., :1])
            case "shape":
                return x[..., None]
        return x

    def _sample_and_log_prob(self, key, shape, dtype, condition):
        x, log_prob = super()._sample_and_log_prob(key, shape, dtype, condition)
        return x, log_prob + (self.fault == "score")

    def _log_tail(self, value, upper, condition):
        z = jnp.where(upper, -value, value) * (1.01 if self.fault == "cdf" else 1)
        return jnp.log(jnp.where(z < 0, jnp.exp(z) / 2, 1 - jnp.exp(-z) / 2))

    def _quantile(self, p, upper, condition):
        z = jnp.where(p < 0.5, jnp.log(2 * p), -jnp.log(2 - 2 * p))
        return jnp.where(upper, -z, z) + 0.01 * (self.fault == "quantile")

    def _mean(self):
        return {"mean": 0.1, "no mean": jnp.nan}.get(self.fault, 0.0)

    def _variance(self):
        return 1.0 if self.fault == "variance" else 2.0

    def _entropy(self):
        return (1 + jnp.log(2.0)) * (self.event_shape or (1,))[0] + (self.fault == "entropy")

    def _mode(self):
        return 0.1 * (self.fault == "mode")


def test_a_density_that_is_too_high():
    check_distribution(Laplace())
    with pytest.raises(AssertionError, match=r"Laplace: the density integrates to 298\.8"):
        check_distribution(Laplace("peak"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "event", "message"),
    [
        ("slightly", (), r"integrates to 1\.001"),
        ("wide", (), "draws do not follow"),
        ("clipped", (), "draws do not follow"),
        ("shape", (), "sample gave shape"),
        ("score", (), "sample_and_log_prob scored"),
        ("cdf", (), r"cdf\(.*integral"),
        ("quantile", (), r"quantile\("),
        ("no mean", (), "mean is nan"),
        ("variance", (), "variance is 1, but the density's integral gives 2"),
        ("entropy", (), "entropy is"),
        ("mode", (), "at the mode"),
        ("mass", (3,), r"integrates to about 1\.0[456]"),
        ("wide", (3,), "draws do not follow"),
        ("dependent", (3,), "draws do not follow"),
        ("mean", (3,), r"mean is 0\.1"),
    ],
)
def test_each_fault_is_named(fault, event, message):
    with pytest.raises(AssertionError, match=message):
        check_distribution(Laplace(fault, event))


class Guessing(d.Cauchy):
    def _standard_variance(self):
        return 1.0


class SharedNoise(d.Normal):
    def _standard_sample(self, key, shape, dtype):
        return jnp.broadcast_to(jax.random.normal(key, (shape[0], 1), dtype), shape)


class Leaking(d.Normal):
    support = b.constraints.positive


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Guessing, "variance is 1, but its integral diverges"),
        (lambda: SharedNoise([0.0, 1.0]), "not independent"),
        (lambda: Leaking([9.0, 1.0]), r"outside the support, positive, for member \(1,\)"),
    ],
)
def test_faults_of_subclasses(make, message):
    with pytest.raises(AssertionError, match=message):
        check_distribution(make())
