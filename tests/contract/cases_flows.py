"""Changes of basis, layers for angles and images, embeddings and continuous flows."""

import jax

import bijectors as b
import distributions as d
from tests.contract.catalog import Case


def key():
    return jax.random.key(0)


CASES = {
    "Cumsum": Case(b.Cumsum, event=(3,)),
    "DCT": Case(b.DCT, event=(3,)),
    "Haar": Case(b.Haar, event=(2, 4, 1)),
    "ZeroSum": Case(b.ZeroSum, event=(3,)),
    "SoftClip": Case(lambda: b.SoftClip(-1.0, [2.0, 3.0])),
    "LowRankLinear": Case(
        lambda: b.LowRankLinear([1.0, 2.0, 0.5], [[1.0, 0.0], [-2.0, 1.0], [0.5, 3.0]]), event=(3,)
    ),
    "Bernstein": Case(lambda: b.Bernstein([[1.0, 4.0, 0.5], [2.0, 0.3, 1.0]], bound=1.0)),
    "CircularShift": Case(lambda: b.CircularShift([2.0, -5.0])),
    "CircularSpline": Case(
        lambda: b.CircularSpline([1.0, 2.0], [[1.5, 0.5], [1.0, 3.0]], [2.0, 0.5])
    ),
    "BlockAutoregressive": Case(
        lambda: b.BlockAutoregressive(key(), 3, hidden=(2, 2), condition_features=2), event=(3,)
    ),
    "Planar": Case(lambda: b.Planar(key(), 3), event=(3,)),
    "ODE": Case(lambda: b.ODE(key(), 2, hidden=(3, 3), condition_features=2), event=(2,)),
    "Coupling-image": Case(
        lambda: b.Coupling(key(), (2, 3, 2), hidden=(2,), condition_features=2), event=(2, 3, 2)
    ),
    "EmbedCondition": Case(
        lambda: b.EmbedCondition(
            b.Coupling(key(), 2, hidden=(3,), condition_features=3),
            b.networks.MLP(key(), 2, 3, hidden=(3,)),
            (2,),
        ),
        event=(2,),
    ),
    "Transformed-image_flow": Case(
        lambda: d.image_flow(
            key(), (4, 4, 1), levels=4, layers=1, width=2, blocks=1, transformer=b.Affine()
        )
    ),
    "Transformed-box": Case(
        lambda: d.coupling_flow(
            key(),
            2,
            layers=1,
            transformer=b.Affine(),
            hidden=(2,),
            support=b.constraints.interval([-1.0, 0.0], 2.0),
        )
    ),
}
