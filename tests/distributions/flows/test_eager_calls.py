"""Outside `jit` a flow works in chunks, so that a new number of rows compiles nothing."""

import jax
import numpy as np
import pytest

from benchmarks.flow_peers import moved
from bijectors import Affine, unconstrain
from distributions import coupling_flow

KEY = jax.random.key(0)
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def flow():
    small = {"layers": 2, "hidden": (4,), "transformer": Affine()}
    raw, build = unconstrain(coupling_flow(KEY, 3, condition_features=2, **small))
    return build(moved(raw, 0.3))


@pytest.mark.parametrize(
    ("shape", "given", "key"),
    [((700,), (), KEY), ((), (300,), KEY), ((9, 2), (31,), jax.random.key(0, impl="rbg"))],
)
def test_draws_and_scores_are_those_of_jit(flow, shape, given, key):
    condition = np.random.default_rng(0).normal(size=(*given, 2))
    draws, log_prob = jax.jit(lambda: flow.sample_and_log_prob(key, shape, condition=condition))()
    for found, wanted in [
        *zip(
            flow.sample_and_log_prob(key, shape, condition=condition),
            (draws, log_prob),
            strict=True,
        ),
        (flow.sample(key, shape, condition=condition), draws),
        (flow.log_prob(draws, condition=condition), log_prob),
    ]:
        assert isinstance(found, jax.Array)
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)


def test_a_new_number_of_rows_compiles_no_model(flow, caplog):
    def call(rows):
        condition = np.zeros((rows, 2), np.float32)
        return flow.log_prob(flow.sample(KEY, condition=condition), condition=condition)

    call(10)
    with jax.log_compiles():
        assert call(5001).shape == (5001,)
    assert not [name for name in ("_draw", "_pushed", "_score") if name in caplog.text]
    with jax.log_compiles():
        flow.log_prob(np.zeros(3), condition=np.zeros(2))  # One event has a program of its own.
    assert "_score" in caplog.text
