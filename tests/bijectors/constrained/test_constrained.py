import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import stats

from bijectors import (
    Affine,
    Blockwise,
    CorrCholesky,
    Exp,
    LowerCholesky,
    Ordered,
    Sequential,
    StickBreaking,
    biject_to,
    constraints,
)
from distributions import Normal, StandardNormal, Transformed

# Each bijector of six reals, with the coordinates of its output that are free.
FREE = {
    "StickBreaking": (StickBreaking(), lambda y: y[:-1]),
    "Ordered": (Ordered(), lambda y: y),
    "LowerCholesky": (LowerCholesky(), lambda y: y[np.tril_indices(3)]),
    "CorrCholesky": (CorrCholesky(), lambda y: y[np.tril_indices(4, -1)]),
    "Sequential": (
        Sequential([Affine(0.5, np.arange(1.0, 7.0) / 4), Ordered(), CorrCholesky()]),
        lambda y: y[np.tril_indices(4, -1)],
    ),
    "Blockwise": (
        Blockwise([StickBreaking(), Exp(), Ordered()], [2, 1, 3]),
        lambda y: y[np.array([0, 1, 3, 4, 5, 6])],
    ),
}
CORNERS = np.array(list(itertools.product([-20.0, 0.3, 20.0], repeat=3)), np.float32)


@pytest.mark.parametrize("name", FREE)
def test_log_det_is_the_dense_jacobians_on_the_free_coordinates(name, x64):
    bijector, free = FREE[name]
    x = np.random.default_rng(0).normal(size=(5, 6)) * 0.7

    @jax.jit
    def run(x):
        y, log_det = bijector.forward_and_log_det(x)
        jacobians = jax.vmap(jax.jacfwd(lambda x: free(bijector(x))))(x)
        return jacobians, log_det, *bijector.inverse_and_log_det(y), bijector.codomain.contains(y)

    jacobians, log_det, back, inverse_log_det, inside = run(x)
    np.testing.assert_allclose(log_det, np.linalg.slogdet(jacobians)[1], rtol=1e-10)
    np.testing.assert_allclose(back, x, rtol=1e-9)
    np.testing.assert_allclose(inverse_log_det, -log_det, rtol=1e-10)
    assert inside.shape == (5,)
    assert inside.all()


def break_stick(*x):
    left, pieces = mpmath.mpf(1), []
    for k, value in enumerate(x):
        pieces.append(left / (1 + (len(x) - k) * mpmath.exp(-value)))
        left -= pieces[-1]
    return pieces, [*pieces, left]


def correlation_factor(*x):
    a, b, c = map(mpmath.tanh, x)
    c *= mpmath.sqrt(1 - b**2)
    return [a, b, c], [1, 0, 0, a, mpmath.sqrt(1 - a**2), 0, b, c, mpmath.sqrt(1 - b**2 - c**2)]


@pytest.mark.parametrize(
    ("bijector", "textbook"), [(StickBreaking(), break_stick), (CorrCholesky(), correlation_factor)]
)
def test_saturated_inputs_keep_their_digits_in_float32(bijector, textbook):
    values, log_dets = [], []
    with mpmath.workdps(120):
        for point in CORNERS.tolist():
            point = [mpmath.mpf(value) for value in point]
            values.append([float(value) for value in textbook(*point)[1]])
            jacobian = mpmath.jacobian(lambda *x: textbook(*x)[0], point)
            log_dets.append(float(mpmath.log(mpmath.det(jacobian))))

    @jax.jit
    def run(x):
        y, log_det = bijector.forward_and_log_det(x)
        slopes = jax.grad(lambda x: bijector.inverse(bijector(x)).sum())(x)
        return y, log_det, *bijector.inverse_and_log_det(y), slopes

    y, log_det, back, inverse_log_det, slopes = run(CORNERS)
    np.testing.assert_allclose(y.reshape(len(y), -1), values, rtol=1e-5)
    np.testing.assert_allclose(log_det, log_dets, rtol=1e-6)
    np.testing.assert_allclose(back, CORNERS, atol=1e-5)
    np.testing.assert_allclose(inverse_log_det, -np.array(log_dets), rtol=1e-6)
    np.testing.assert_allclose(slopes, 1, rtol=1e-4)


@pytest.mark.parametrize(("bijector", "size"), [(StickBreaking(), 10), (CorrCholesky(), 45)])
def test_underflow_stays_in_the_codomain_with_finite_gradients(bijector, size):
    @jax.jit
    def run(x):
        def scalar(x):
            y, log_det = bijector.forward_and_log_det(x)
            return y.sum() + log_det

        y = bijector(x)
        return bijector.codomain.contains(y), bijector.inverse(y), jax.grad(scalar)(x)

    inside, back, gradient = run(jnp.full(size, 20.0))
    assert inside
    assert np.isfinite(back).all()
    assert np.isfinite(gradient).all()


def test_ordered_log_det_is_exact_where_gaps_round_to_ties():
    y, log_det = Ordered().forward_and_log_det([1.0, -20.0, 20.0, -20.0])
    np.testing.assert_allclose(y, [1, 1, 1 + np.exp(20), 1 + np.exp(20)], rtol=1e-6)
    assert log_det == -20


def test_corr_cholesky_inverse_has_second_derivatives_at_the_identity(x64):
    bijector = CorrCholesky()
    hessian = jax.jit(jax.hessian(lambda x: jnp.square(bijector.inverse(bijector(x))).sum()))
    for x in ([0.0, 0.0, 0.0], [np.arcsinh(1.0), 0.0, np.arcsinh(1.0)]):
        np.testing.assert_allclose(hessian(np.array(x)), 2 * np.eye(3), atol=1e-12)


def test_lower_cholesky_keeps_float64(x64):
    factor = LowerCholesky()(np.zeros(3))
    assert factor.dtype == np.float64
    np.testing.assert_array_equal(factor, np.eye(2))


def test_the_smallest_events():
    assert StickBreaking()(np.zeros(0)).tolist() == [1]
    assert StickBreaking().inverse([1.0]).shape == (0,)
    assert CorrCholesky()(np.zeros(0)).tolist() == [[1]]
    assert CorrCholesky().inverse([[1.0]]).shape == (0,)
    assert Ordered().forward_and_log_det([3.0])[1] == 0


def test_two_probabilities_are_logit_normal():
    dist = Transformed(Normal([0.5], [2.0]), StickBreaking())
    assert (dist.batch_shape, dist.event_shape, dist.support) == ((), (2,), constraints.simplex)
    expected = stats.norm(0.5, 2).logpdf(np.log(0.3 / 0.7)) - np.log(0.3 * 0.7)
    np.testing.assert_allclose(dist.log_prob([0.3, 0.7]), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("bijector", "size", "outside"),
    [
        (StickBreaking(), 2, [[0.5, 0.6, -0.1], [0.2, 0.2, 0.2], [1.0, 0.0, 0.0]]),
        (Ordered(), 2, [[1.0, 0.0], [1.0, 1.0]]),
        (LowerCholesky(), 3, [[[1.0, 1.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, -1.0]]]),
        (CorrCholesky(), 1, [[[1.0, 0.0], [0.6, 0.9]], [[1.0, 0.0], [1.0, 0.0]]]),
    ],
)
def test_outside_the_support_the_density_and_its_gradients_are_zero(bijector, size, outside):
    dist = Transformed(Normal(np.zeros(size), np.ones(size)), bijector)
    score = jax.vmap(jax.value_and_grad(Transformed.log_prob, (0, 1)), (None, 0))
    log_prob, gradients = jax.jit(score)(dist, np.array(outside))
    assert (log_prob == -np.inf).all()
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
@pytest.mark.parametrize("bijector", [StickBreaking(), CorrCholesky()])
def test_half_precision_results_can_be_inverted(bijector, dtype):
    x = np.random.default_rng(0).normal(size=(20, 3)).astype(dtype)
    back = jax.jit(lambda x: bijector.inverse(bijector(x)))(x)
    np.testing.assert_allclose(
        np.float32(back), np.float32(x), atol=4 * float(jnp.finfo(dtype).eps)
    )


def test_constraints_tell_members_from_others():
    probabilities = [[0.3, 0.7], [0.0, 1.0], [0.3, 0.701], [-0.5, 1.5], [np.nan, 1.0]]
    assert constraints.simplex.contains(probabilities).tolist() == [True, True, False, False, False]
    assert constraints.ordered.contains([[0, 1], [1, 1], [0, np.inf]]).tolist() == [1, 0, 0]
    factors = [[[1.0, 0.0], [0.6, 0.8]], [[1.0, 0.0], [1.0, 2.0]], [[1.0, 0.0], [0.6, -0.8]]]
    assert constraints.lower_cholesky.contains(factors).tolist() == [True, True, False]
    assert constraints.corr_cholesky.contains(factors).tolist() == [True, False, False]
    assert not constraints.lower_cholesky.contains(np.eye(3, 2))


@pytest.mark.parametrize("name", ["simplex", "ordered", "lower_cholesky", "corr_cholesky"])
def test_biject_to_reaches_each_constraint(name):
    constraint = getattr(constraints, name)
    assert biject_to(constraint).codomain == constraint
    assert Transformed(StandardNormal((2, 3)), biject_to(constraint)).support.event_ndims > 1


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"CorrCholesky.*length 4.*3 and 6"):
        CorrCholesky()(np.zeros(4))
    with pytest.raises(ValueError, match=r"LowerCholesky.*square.*\(2, 3\)"):
        LowerCholesky().inverse(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"StickBreaking.*event shape"):
        StickBreaking()(1.0)
    with pytest.raises(ValueError, match="simplex needs an array"):
        constraints.simplex.contains(1.0)
