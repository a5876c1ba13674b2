"""What every bijector computes."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bijectors import Bijector
from bijectors.testing import check_bijector
from tests.contract.catalog import over

bijectors = over(lambda cls: issubclass(cls, Bijector))


@bijectors
@pytest.mark.slow
def test_round_trip_jacobian_and_gradients(case):
    check_bijector(case.model, case.x, condition=case.condition)


@bijectors
@pytest.mark.slow
def test_nan_and_points_outside_give_nan_in_their_own_row(case):
    model, condition = case.model, case.condition
    x = case.x.copy()
    x[0] = np.nan

    @jax.jit
    def run(model, x):
        y, log_det = model.forward_and_log_det(x, condition=condition)
        probes = y.at[1].set(-50.0).at[2].set(50.0)
        everything = model.forward_log_det_jacobian(
            x[3], event_ndims=x.ndim - 1, condition=condition
        )
        back = model.inverse_and_log_det(probes, condition=condition)
        return y, log_det, everything, model.codomain.contains(probes), *back

    y, log_det, everything, inside, back, inverse_log_det = jax.device_get(run(model, x))
    assert all(np.isnan(result[0]).all() for result in (log_det, inverse_log_det))
    assert np.isnan(y[0]).any()
    assert np.isfinite(y[1:]).all()
    assert_allclose(everything, log_det[3].sum(), rtol=1e-5, atol=1e-5)
    assert inside.shape == log_det.shape
    assert np.isnan(back[1:][~inside[1:]]).all()
    assert np.array_equal(np.isnan(inverse_log_det), ~inside)
    assert_allclose(back[3], x[3], rtol=1e-3, atol=1e-4)
