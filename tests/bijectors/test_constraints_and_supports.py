import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bijectors import Affine, Blockwise, Exp, Inverse, Sequential, Sigmoid, biject_to, constraints
from bijectors.testing import check_bijector

POINTS = [-np.inf, -1.0, 0.0, 0.5, 1.0, np.inf, np.nan]


@pytest.mark.parametrize(
    ("constraint", "members"),
    [
        (constraints.real, [-1, 0, 0.5, 1]),
        (constraints.positive, [0.5, 1]),
        (constraints.nonzero, [-1, 0.5, 1]),
        (constraints.greater_than(0.5), [1]),
        (constraints.less_than(0), [-1]),
        (constraints.interval(0, 1), [0.5]),
        (constraints.interval(0, 1, closed=True), [0, 0.5, 1]),
    ],
    ids=repr,
)
def test_membership(constraint, members):
    assert np.compress(constraint.contains(POINTS), POINTS).tolist() == members


def test_an_empty_interval_is_refused():
    with pytest.raises(ValueError, match="low must be less than high"):
        constraints.interval(1, 1)


def test_nonzero_has_no_bijector():
    with pytest.raises(NotImplementedError, match="nonzero"):
        biject_to(constraints.nonzero)


def test_every_kind_of_interval_at_once_with_traced_bounds():
    low, high = np.array([-np.inf, 2, -np.inf, 2], "f4"), np.array([np.inf, np.inf, 4, 4], "f4")

    def onto(low, high):
        return biject_to(constraints.interval(low, high)).forward(np.zeros(4, "f4"))

    assert_allclose(jax.jit(onto)(low, high), [0, 3, 3, 3])
    by_low, by_high = jax.jit(jax.grad(lambda *b: onto(*b).sum(), (0, 1)))(low, high)
    assert_allclose([by_low, by_high], [[0, 1, 0, 0.5], [0, 0, 1, 0.5]])
    check_bijector(biject_to(constraints.interval(low, high)), [[0.3], [-1.0]])


@pytest.mark.parametrize(
    ("members", "domain", "codomain"),
    [
        ([Exp(), Affine(5.0)], (-np.inf, np.inf), (5, np.inf)),
        ([Exp(), Affine(5.0, -1.0)], (-np.inf, np.inf), (-np.inf, 5)),
        ([Sigmoid(), Affine(1.0, -2.0), Exp()], (-np.inf, np.inf), (np.exp(-1), np.e)),
        ([Affine(1.0, -2.0), Inverse(Exp())], (-np.inf, 0.5), (-np.inf, np.inf)),
        ([Exp(), Inverse(Sigmoid())], (-np.inf, 0), (-np.inf, np.inf)),
    ],
)
def test_ranges_are_exact_through_composites_traced_or_not(members, domain, codomain):
    def bounds(chain):
        return [(region.low, region.high) for region in (chain.domain, chain.codomain)]

    assert_allclose(bounds(Sequential(members)), [domain, codomain], rtol=1e-6)
    assert_allclose(jax.jit(bounds)(Sequential(members)), [domain, codomain], rtol=1e-6)


def test_blockwise_has_bounds_for_each_slice():
    codomain = Blockwise([Exp(), Sigmoid(-2.0, -1.0)], [2, 1]).codomain
    assert codomain.contains([[1, 2, -1.5], [1, -2, -1.5], [1, 2, 0]]).tolist() == [1, 0, 0]
    assert_allclose(biject_to(codomain).forward([0, 0, 0]), [1, 1, -1.5])
