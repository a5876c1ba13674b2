"""Every object lowers for accelerators, which takes no accelerator to check."""

import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from bijectors import Bijector
from tests.contract.catalog import all_cases, over, total


@over()
@pytest.mark.slow
def test_lowers_for_cuda_and_tpu(case):
    def loss(model, x, key):
        value = total(model, x, case.condition)
        if isinstance(model, Bijector):
            return value
        draw, log_prob = model.sample_and_log_prob(key, condition=case.condition)
        return value + draw.sum() + log_prob.sum()

    with_gradient = jax.jit(jax.value_and_grad(loss, (0, 1)))
    exported = jax.export.export(with_gradient, platforms=("cuda", "tpu"))
    code = exported(case.model, case.x, jax.random.key(0)).mlir_module()
    assert "callback" not in re.sub(r"loc\(.*", "", code)
    assert not re.search(r"[<x]f64>", code)
    for product in re.findall(r"stablehlo\.dot_general.*", code):
        assert "precision = [HIGHEST, HIGHEST]" in product


@over()
def test_float32_input_is_not_widened_with_x64_on(case):
    arguments = case.model, case.x, case.condition
    with jax.enable_x64(True):
        code = jax.jit(total).lower(*arguments).as_text()
    # Python scalars enter as float64 constants; no array may be one.
    assert not re.search(r"tensor<4x(\d+x)*f64>", code)


@pytest.mark.slow
def test_an_exported_sampler_runs_with_jax_alone(tmp_path):
    flow = all_cases()["Transformed-autoregressive_flow"].model
    sampler = jax.jit(lambda seed: flow.sample(jax.random.key(seed), 5))
    exported = jax.export.export(sampler, platforms=("cpu", "cuda", "tpu"))(np.int32(0))
    (tmp_path / "sampler").write_bytes(exported.serialize())
    script = """
import sys
sys.modules.update(bijectors=None, distributions=None, optax=None)  # Importing them now raises.
import jax, numpy as np
sampler = jax.export.deserialize(bytearray(open("sampler", "rb").read()))
np.save("draws.npy", sampler.call(np.int32(7)))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "draws.npy"), sampler(7), rtol=1e-4, atol=1e-5)
