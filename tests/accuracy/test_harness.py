"""The accuracy harness has the right truth, and fails what deserves to."""

import jax.numpy as jnp
import numpy as np
import pytest
from mpmath import mp

import bijectors
from tests.accuracy import jets, measure
from tests.accuracy.formulas import FAMILIES


def test_every_elementwise_bijector_is_covered():
    assert {name.split(",")[0] for name in FAMILIES} == set(bijectors.elementwise.__all__)


@pytest.mark.parametrize(
    ("jet", "plain"),
    [
        (jets.exp, mp.exp),
        (jets.log, mp.log),
        (jets.sinh, mp.sinh),
        (jets.cosh, mp.cosh),
        (jets.asinh, mp.asinh),
        (jets.lambert_w, mp.lambertw),
        (jets.normal_cdf, mp.ncdf),
        (jets.normal_quantile, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1)),
    ],
)
def test_jets_agree_with_numerical_differentiation(jet, plain):
    a, b = jets.variables((0.3, 1.7), 3)
    got = jet(a / b)
    for by in [(), (0,), (1, 1), (0, 1), (0, 1, 1), (0, 0, 0)]:
        true = mp.diff(lambda a, b: plain(a / b), (0.3, 1.7), (by.count(0), by.count(1)))
        assert mp.almosteq(got.derivative(*by), true, 1e-12, 1e-12)


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas_are_inverses(name):
    family = FAMILIES[name]
    parameters = family.draw(np.random.default_rng(0))
    for point in (0.7, -0.4):
        if point > family.domain(*parameters)[0]:
            with mp.workprec(200):
                x, *rest = jets.variables((point, *parameters), 0)
                back = family.inverse(family.forward(x, *rest)[0], *rest)[0]
                assert mp.almosteq(back.value, point, 1e-30)


def test_textbook_formulas_fail():
    sampled = measure.samples("Tanh", "forward", np.float32, 2, 64)
    textbook = {0: jnp.tanh, 1: lambda x: jnp.log(1 - jnp.tanh(x) ** 2)}
    failed = measure.failures(measure.checks(textbook, sampled, ("reverse",)))
    assert {check.quantity for check in failed} >= {(0, (0,)), (1, ())}
    assert failed[0].error == np.inf


def test_an_error_of_twenty_eps_fails():
    sampled = measure.samples("Identity", "forward", np.float32, 2, 64)
    assert measure.failures(measure.checks({0: lambda x: x * (1 - 20 * 2.0**-23)}, sampled, ()))
    assert not measure.failures(measure.checks({0: lambda x: x * (1 - 2.0**-23)}, sampled, ()))
