"""Linear maps, splines and neural layers."""

import jax

import bijectors as b
import distributions as d
from tests.contract.catalog import Case


def key():
    return jax.random.key(0)


def stack():
    layers = [b.Coupling(k, 3, hidden=(3,)) for k in jax.random.split(key())]
    orders = [2, 0, 1], [1, 0, 2]
    return b.Scan(b.Sequential([f, b.Permute(p)]) for f, p in zip(layers, orders, strict=True))


CASES = {
    "Permute": Case(lambda: b.Permute([2, 0, 1]), event=(3,)),
    "Reverse": Case(b.Reverse, event=(3,)),
    "Reshape": Case(lambda: b.Reshape((2, 3), (6,)), event=(2, 3)),
    "TriangularLinear": Case(lambda: b.TriangularLinear([[2.0, 0.0], [1.0, -0.5]]), event=(2,)),
    "LULinear": Case(lambda: b.LULinear(key(), 3), event=(3,)),
    "Householder": Case(lambda: b.Householder([[1.0, 2.0, 0.0], [0.5, -1.0, 3.0]]), event=(3,)),
    "RationalQuadraticSpline": Case(
        lambda: b.RationalQuadraticSpline([1.0, 2.0], [[1.5, 0.5], [1.0, 3.0]], [2.0], bound=1.0)
    ),
    "Coupling": Case(
        lambda: b.Coupling(
            key(),
            3,
            transformer=b.RationalQuadraticSpline.identity(2),
            mask=[False, True, False],
            hidden=(3,),
        ),
        event=(3,),
    ),
    "MaskedAutoregressive": Case(
        lambda: b.MaskedAutoregressive(key(), 9, hidden=(3,), condition_features=2), event=(9,)
    ),
    "Scan": Case(stack, event=(3,)),
    "Transformed-autoregressive_flow": Case(
        lambda: d.autoregressive_flow(key(), 2, layers=2, transformer=b.Affine(), hidden=(3,))
    ),
}
