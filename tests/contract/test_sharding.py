"""A batch that is split over devices stays split."""

import jax
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from distributions import Distribution
from tests.contract.catalog import evaluate, over, total

pytestmark = pytest.mark.slow


def split_rows(case, axis_type):
    mesh = jax.make_mesh((4,), ("rows",), (axis_type,), devices=jax.devices("cpu"))
    rows = jax.device_put(case.x, NamedSharding(mesh, PartitionSpec("rows")))
    return jax.device_put(case.model, NamedSharding(mesh, PartitionSpec())), rows


@over()
def test_results_and_gradients_keep_explicit_axes(case):
    model, x = split_rows(case, AxisType.Explicit)

    def check(model, x):
        for result in (
            *evaluate(model, x, case.condition),
            jax.grad(total, (0, 1))(model, x, case.condition)[1],
        ):
            assert jax.typeof(result).sharding.spec[0] == "rows"

    with jax.set_mesh(x.sharding.mesh):
        jax.jit(check).trace(model, x)


@over(lambda cls: issubclass(cls, Distribution))
def test_tails_and_quantiles_keep_explicit_axes(case):
    if case.model.event_shape:
        pytest.skip("only scalar events have tails")
    model, x = split_rows(case, AxisType.Explicit)

    def check(model, x):
        given = {"condition": case.condition}
        for result in (model.log_cdf(x, **given), model.quantile(model.sf(x, **given), **given)):
            assert jax.typeof(result).sharding.spec[0] == "rows"

    with jax.set_mesh(x.sharding.mesh):
        jax.jit(check).trace(model, x)


@over(lambda cls: issubclass(cls, Distribution))
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_log_prob_needs_no_communication(case, axis_type):
    model, x = split_rows(case, axis_type)
    compiled = jax.jit(evaluate).lower(model, x, case.condition).compile()
    assert compiled.output_shardings[0].shard_shape(case.batch)[0] == 1
    for collective in ("all-gather", "all-to-all", "collective-permute"):
        assert collective not in compiled.as_text()
