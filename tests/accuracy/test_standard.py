"""A quick seeded part of the accuracy standard; `benchmarks.accuracy` runs all of it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.accuracy import measure
from tests.accuracy.formulas import FAMILIES, FUNCTIONS

DIRECTIONS = ("forward", "inverse")
# Compiling second derivatives takes most of the time, and their code is the same in both dtypes.
MODES = {np.float32: ("reverse", "forward over reverse"), np.float64: ("reverse",)}


def assert_meets_standard(functions, family, direction, dtype, modes):
    size = 24 if FAMILIES[family].fixed[0] else 96  # More inputs where there are no parameters.
    sampled = measure.samples(family, direction, dtype, 2, size)
    with jax.enable_x64(dtype is np.float64):
        found = measure.checks(functions, sampled, modes)
    assert len(found) > 100
    assert measure.failures(found, FAMILIES[family].allowance)[:5] == []


@pytest.mark.parametrize("dtype", MODES)
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("family", FAMILIES)
def test_bijector(family, direction, dtype):
    functions = measure.methods(FAMILIES[family].build, direction)
    assert_meets_standard(functions, family, direction, dtype, MODES[dtype])


@pytest.mark.parametrize("dtype", MODES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_scalar_function(name, dtype):
    modes = measure.MODES if dtype is np.float32 else MODES[dtype]
    assert_meets_standard(*measure.scalar_function(name), dtype, modes)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("family", ["SinhArcsinh", "Tanh", "SELU", "Softplus", "YeoJohnson"])
def test_half_precision(family, dtype):
    for direction in DIRECTIONS:
        value = measure.methods(FAMILIES[family].build, direction)[0]
        found = measure.checks({0: value}, measure.samples(family, direction, dtype, 1, 24), ())
        assert max(check.error for check in found) <= measure.HALF_LIMIT
