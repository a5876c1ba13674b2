import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
import distributions as d
from tests.bijectors.neural.helpers import key, noise


def test_rearrangements_match_numpy():
    x = noise(2, 6)
    order = [3, 0, 5, 1, 2, 4]
    assert np.array_equal(b.Permute(order).forward(x), x[:, order])
    assert np.array_equal(b.Reverse().forward(x), x[:, ::-1])
    assert np.array_equal(b.Reshape(6, (3, 2)).forward(x), x.reshape(2, 3, 2))


def test_a_box_stays_a_box():
    base = d.Independent(d.Exponential(np.ones(4)))
    flow = d.Transformed(base, b.Sequential([b.Reverse(), b.Reshape(4, (2, 2)), b.Power(2.0)]))
    assert (flow.support.low, flow.support.event_ndims) == (0, 2)


def test_a_batch_of_triangles_matches_numpy_and_keeps_its_signs():
    matrices, x = np.tril(noise(2, 3, 3)), noise(4, 1, 3, seed=1)
    layer = b.TriangularLinear(matrices)
    solved, log_det = layer.inverse_and_log_det(x)
    assert_allclose(solved, np.linalg.solve(matrices, x[..., None])[..., 0], rtol=1e-4)
    assert_allclose(log_det[0], -np.linalg.slogdet(matrices)[1], rtol=1e-5)

    @jax.jit
    def rebuilt(layer):
        raw, build = b.unconstrain(layer)
        return build(raw).matrix

    assert_allclose(rebuilt(layer), matrices, rtol=1e-6)


def test_lu_layers_start_orthogonal_and_stack():
    stack = jax.jit(lambda k: b.Scan(jax.vmap(b.LULinear, (0, None))(jax.random.split(k), 5)))(
        key()
    )
    matrix, log_det = stack.forward_and_log_det(np.eye(5))
    assert_allclose(matrix @ matrix.T, np.eye(5), atol=1e-5)
    assert_allclose(log_det, 0, atol=1e-5)
    assert np.abs(matrix - np.eye(5)).max() > 0.3


@pytest.mark.parametrize("length", [1.0, 1e-30, 1e30])
def test_householder_is_the_product_of_its_reflections(length):
    vectors = noise(2, 3)
    first, second = (np.eye(3) - 2 * np.outer(v, v) / (v @ v) for v in vectors)
    assert_allclose(b.Householder(length * vectors).forward(np.eye(3)).T, second @ first, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b.Permute([0, 0, 1]), "each integer from 0"),
        (lambda: b.Permute([0.0, 1.0]), "each integer from 0"),
        (lambda: b.Reshape((2, 3), (5,)), "same number of elements"),
        (lambda: b.Reshape((4,), (-1, 2)), "positive integers"),
        (lambda: b.TriangularLinear([[1.0, 2.0], [0.0, 1.0]]), "lower triangular"),
        (lambda: b.TriangularLinear([[1.0, 0.0], [2.0, 0.0]]), "no zero on the diagonal"),
        (lambda: b.TriangularLinear([[1.0, 0.0]]), "square"),
        (lambda: b.LULinear(key(), 0), "positive integer"),
        (lambda: b.Householder([[1.0, 0.0], [0.0, 0.0]]), "all zeros"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
