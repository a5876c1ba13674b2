import jax
import jax.numpy as jnp
import pytest

from bijectors import Bijector, constraints, param, static
from bijectors.testing import check_bijector


class Stretch(Bijector):
    """`y = scale * x`, with one deliberate mistake."""

    scale: jax.Array = param(constraints.positive, default=2.0)
    mistake: str = static(default="")

    def _off(self, name):
        return 1.001 if self.mistake == name else 1.0

    def _forward_and_log_det(self, x, condition):
        scale = jax.lax.stop_gradient(self.scale) if self.mistake == "gradient" else self.scale
        return scale * x, jnp.log(self.scale * self._off("log_det"))

    def _inverse_and_log_det(self, y, condition):
        y = jax.lax.stop_gradient(y) if self.mistake == "inverse gradient" else y
        log_det = -jnp.log(self.scale * self._off("inverse log_det"))
        return y / self.scale * self._off("inverse"), log_det


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("inverse", "is not x"),
        ("log_det", "not the Jacobian's"),
        ("inverse log_det", "inverse log-det"),
        ("gradient", "gradient of forward_and_log_det by scale"),
        ("inverse gradient", "gradient of inverse_and_log_det by the input"),
    ],
)
def test_each_kind_of_mistake_is_found(mistake, message):
    check_bijector(Stretch(), [0.5, -1.0])
    with pytest.raises(AssertionError, match=message):
        check_bijector(Stretch(mistake=mistake), [0.5, -1.0])


def test_a_log_det_that_is_not_summed_over_the_event_is_refused():
    class Unsummed(Stretch):
        event_ndims_in = 1

        def _forward_and_log_det(self, x, condition):
            return x, jnp.zeros_like(x)

    with pytest.raises(ValueError, match=r"log-det of shape \(2, 2\)"):
        check_bijector(Unsummed(), jnp.ones((2, 2)))
