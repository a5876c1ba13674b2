import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bijectors import Affine, Bijector, Blockwise, Exp, Inverse, Sequential, Tanh


class ShiftByCondition(Bijector):
    condition_shape = (2,)

    def _forward_and_log_det(self, x, condition):
        return x + condition.sum(-1), 0.0

    def _inverse_and_log_det(self, y, condition):
        return y - condition.sum(-1), 0.0


class RunningSum(Bijector):
    event_ndims_in = 1

    def _forward_and_log_det(self, x, condition):
        return x.cumsum(-1), 0.0

    def _inverse_and_log_det(self, y, condition):
        return jnp.diff(y, prepend=0), 0.0


def test_members_apply_from_left_to_right():
    assert_allclose(Sequential([Affine(1.0, 2.0), Tanh()])(0.0), 0.761594, rtol=1e-6)


def test_no_members_is_the_identity():
    assert_allclose(Sequential([]).inverse_and_log_det([1, 2]), [[1, 2], [0, 0]])


def test_event_ndims_sums_after_broadcasting():
    scale = Affine(scale=[2.0, 3.0])
    whole = scale.forward_log_det_jacobian(np.ones((4, 4, 2)), event_ndims=3)
    stretched = scale.inverse_log_det_jacobian(np.ones((4, 1)), event_ndims=2)
    assert_allclose([whole, stretched], [28.668152, -4 * np.log(6)], rtol=1e-6)
    for wrong in (-1, 2):
        with pytest.raises(ValueError, match="event_ndims must be from 0 to 1"):
            scale.forward_and_log_det(1.0, event_ndims=wrong)


def test_a_composite_sums_to_the_largest_rank():
    chain = Sequential([Affine(scale=[[2.0], [3.0]]), RunningSum()])
    assert (chain.event_ndims_in, chain.batch_shape) == (1, (2,))
    assert_allclose(chain.forward_log_det_jacobian(np.ones(5)), 5 * np.log([2, 3]), rtol=1e-6)


def test_parameters_never_stretch_an_event():
    with pytest.raises(ValueError, match=r"batch shape \(3,\).*event shape \(1,\)"):
        Sequential([Affine(np.zeros(3)), RunningSum()]).forward(np.ones((4, 1)))


def test_each_event_gets_its_own_condition_in_every_member():
    # As many rows as coordinates, so that a misaligned condition would broadcast silently.
    blocks = Blockwise([ShiftByCondition(), Exp()], [1, 1])
    chain = Sequential([ShiftByCondition(), Inverse(Inverse(blocks))])
    y = chain.forward(np.zeros(2), condition=[[1, 0], [1, 2]])
    assert_allclose(y, [[2, np.e], [6, np.e**3]], rtol=1e-6)


def test_deep_nesting():
    chain = Exp()
    for _ in range(15):
        chain = Sequential([Inverse(Inverse(chain))])
    assert chain.forward(0.0) == 1


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([1], "2 bijectors"), ([1, 0], "positive"), ([1, 3], "event shape"), ([10**9, 2], "limit")],
)
def test_blockwise_sizes_must_fit(sizes, message):
    with pytest.raises(ValueError, match=message):
        Blockwise([Exp(), Affine([1.0, 2.0])], sizes)
