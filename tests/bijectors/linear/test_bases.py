"""Changes of basis and the low-rank map, against SciPy and dense matrices."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, linalg

from bijectors import DCT, Cumsum, Haar, LowRankLinear, SoftClip, ZeroSum, biject_to, constraints

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("length", [1, 6, 301])
def test_dct_is_scipys_by_matrix_and_by_fft(length):
    x = RNG.normal(size=(2, length))
    assert_allclose(DCT().forward(x), fft.dct(x, norm="ortho"), atol=5e-6)
    assert_allclose(DCT().inverse(x), fft.idct(x, norm="ortho"), atol=5e-6)


def test_cumsum_and_its_differences():
    x = RNG.normal(size=(2, 5))
    assert_allclose(Cumsum().forward(x), x.cumsum(-1), atol=1e-6)
    assert_allclose(Cumsum().inverse(x), np.diff(x, prepend=0), atol=1e-6)


def test_haar_is_a_hadamard_matrix_on_each_block():
    x = RNG.normal(size=(4, 6, 3))
    y = Haar().forward(x)
    assert y.shape == (2, 3, 12)
    expected = linalg.hadamard(4) @ x[2:, 4:].reshape(4, 3) / 2
    assert_allclose(y[1, 2], expected.ravel(), atol=1e-6)
    with pytest.raises(ValueError, match="even height and width"):
        Haar().forward(x[:3])


def test_zero_sum_treats_every_coordinate_alike():
    rows = np.asarray(biject_to(constraints.zero_sum).forward(np.eye(4)))
    assert_allclose(rows.T @ rows, np.eye(5) - 1 / 5, atol=1e-6)
    assert np.isnan(ZeroSum().inverse([1.0, 1.0])).all()


@pytest.mark.parametrize("size", [1.0, 30.0])
def test_low_rank_is_its_dense_matrix(size):
    diagonal, factor = RNG.uniform(0.5, 2, 6), size * RNG.normal(size=(6, 2))
    matrix, y = np.diag(diagonal) + factor @ factor.T, RNG.normal(size=6)
    layer = LowRankLinear(diagonal, factor)
    x, log_det = jax.jit(layer.inverse_and_log_det)(y)
    assert_allclose(layer.forward(y), matrix @ y, rtol=1e-4)
    assert_allclose(x, np.linalg.solve(matrix, y), atol=1e-4)
    assert_allclose(log_det, -np.linalg.slogdet(matrix)[1], rtol=1e-5)


def test_bad_parameters_are_named():
    with pytest.raises(ValueError, match=r"factor of shape \(2, rank\)"):
        LowRankLinear([1.0, 1.0], np.ones((3, 1)))
    with pytest.raises(ValueError, match="low must be less than high"):
        SoftClip(1.0, 1.0)
