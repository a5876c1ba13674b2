"""Data-parallel fits, on four devices and in two processes."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

from distributions import Normal, fit
from distributions.training import loop
from tests.distributions.fitting.small_flow import DATA, fitted
from tests.distributions.fitting.worker import PARTS
from tests.two_processes import reports_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:fit. not converged")]

meshes = pytest.mark.parametrize(
    ("shape", "kind"),
    [((4,), AxisType.Auto), ((4,), AxisType.Explicit), ((2, 2), AxisType.Explicit)],
)


def make_mesh(shape, kind):
    names = ("a", "b")[: len(shape)]
    return jax.make_mesh(shape, names, (kind,) * len(shape), devices=jax.devices("cpu"))


@meshes
def test_minibatches_match_one_device(shape, kind, monkeypatch):
    options = {
        "steps": 50,
        "batch_size": 101,
        "validation_fraction": 0.101,
    }  # Neither divides by 4.
    alone = fitted(**options)
    shards, run_round = [], loop._round

    def spy(*args):
        shards.append([shard.data.shape[1:] for shard in args[6].data.addressable_shards])
        return run_round(*args)

    monkeypatch.setattr(loop, "_round", spy)
    mesh = make_mesh(shape, kind)
    with jax.set_mesh(mesh):
        shared = fitted(mesh=mesh, **options)
    assert shards[0] == [(26, 2)] * 4
    np.testing.assert_allclose(shared.losses, alone.losses, rtol=1e-4)
    np.testing.assert_allclose(shared.validation_losses, alone.validation_losses, rtol=1e-4)
    for ours, theirs in zip(*map(jax.tree.leaves, (shared.model, alone.model)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@meshes
def test_lbfgs_on_rows_that_do_not_divide(shape, kind):
    mesh, x = make_mesh(shape, kind), DATA[:62, 1]
    given = jax.device_put(x, NamedSharding(mesh, jax.P("a"))) if len(shape) == 2 else x
    result = fit(jax.random.key(0), Normal(), given, mesh=mesh)
    np.testing.assert_allclose([result.model.loc, result.model.scale], [x.mean(), x.std()], 1e-5)
    assert result.standard_errors()["loc"] == pytest.approx(x.std() / np.sqrt(62), rel=1e-4)


def test_two_processes(tmp_path):
    first, second = reports_of("tests.distributions.fitting.worker", tmp_path)

    assert first.pop("bad data").startswith("fit: process 1 failed with ValueError: fit: data has")
    assert "nan at row 3" in second.pop("bad data")
    assert first == second
    assert "another key" in first["keys differ"]
    everything = np.concatenate(PARTS)
    moments = [everything.mean(), everything.std()]
    np.testing.assert_allclose(first["lbfgs"]["parameters"], moments, rtol=1e-5)
    assert first["error"] == pytest.approx(everything.std() / np.sqrt(len(everything)), rel=1e-4)
    assert first["minibatch"]["converged"]
    np.testing.assert_allclose(first["minibatch"]["parameters"], moments, atol=0.1)
    assert first["resumed"] == first["minibatch"]
    assert [(tmp_path / rank / "checkpoint").exists() for rank in "01"] == [True, False]
    streamed = np.concatenate([PARTS[0][:1000]] * 18 + [PARTS[1]] * 8)
    np.testing.assert_allclose(
        first["stream"]["parameters"], [streamed.mean(), streamed.std()], 1e-5
    )
