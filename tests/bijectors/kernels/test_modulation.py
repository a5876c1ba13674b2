"""The sinh-arcsinh map of a layer, against the general way of offsetting a template."""

import jax
import numpy as np
import pytest

from bijectors import SinhArcsinh
from bijectors.neural.template import offset, transform


@pytest.mark.parametrize("inverse", [False, True])
def test_values_and_two_derivatives(inverse, x64):
    rng, template = np.random.default_rng(0), SinhArcsinh(0.3, 1.2)
    x = np.append(0.0, rng.choice([-1, 1], 199) * 10 ** rng.uniform(-30, 30, 199))
    outputs = 3 * rng.normal(size=(2, 200))

    def plain(outputs, x):
        moved = offset(template, outputs)
        return moved.inverse_and_log_det(x) if inverse else moved.forward_and_log_det(x)

    def fast(outputs, x):
        return transform(template, outputs, x, inverse=inverse)

    def jets(f):
        return jax.jit(jax.vmap(lambda *a: (f(*a), jax.jacfwd(f, (0, 1))(*a), jax.hessian(f)(*a))))

    found, expected = (jax.tree.leaves(jets(f)(outputs.T, x)) for f in (fast, plain))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)
