"""Flow matching through `fit`, on a posterior that is known."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bijectors import Exp, networks
from distributions import ConvergenceWarning, Normal, Transformed, continuous_flow, fit, load, save
from distributions.stats.rows import Rows

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
THETA = RNG.normal(size=(4000, 2))
SETS = 1e3 + 50 * (THETA[:, None] + RNG.normal(size=(4000, 3, 2)))
DATA = THETA * [1e-3, 10.0] + [0.0, 500.0]
FLOW = continuous_flow(
    KEY,
    2,
    hidden=(32, 32),
    embedding=networks.SetEncoder(KEY, 2, 4, hidden=(8,)),
    condition_shape=(3, 2),
    steps=16,
)
unfinished = pytest.mark.filterwarnings("ignore:fit. not converged")


def fitted(model=FLOW, data=DATA, **options):
    return fit(KEY, model, data, **{"condition": SETS, "progress": False} | options)


@pytest.mark.slow
@unfinished
def test_learns_the_posterior_in_any_units_and_is_saved_with_its_embedding(tmp_path):
    save(tmp_path / "flow.safetensors", fitted(steps=1500).model)
    model = load(tmp_path / "flow.safetensors")
    truth = stats.norm((SETS[:64] - 1e3).sum(1) / 200, 0.5).logpdf(THETA[:64]).sum(1) - np.log(1e-2)
    assert abs(np.mean(model.log_prob(DATA[:64], condition=SETS[:64]) - truth)) < 0.1
    ticks = np.linspace(-4, 4, 41)
    grid = np.stack(np.meshgrid(1e-3 * ticks, 500 + 10 * ticks), -1)
    density = model.prob(grid, condition=[[950.0, 1e3], [1e3, 1050.0], [1050.0, 950.0]])
    assert_allclose(density.sum() * 0.2**2 * 1e-2, 1, atol=2e-3)
    (complaint,) = model._task().check(model.with_steps(1), Rows(DATA[:64], SETS[64:128], None))
    assert "with_steps(4)" in complaint


@pytest.mark.slow
@unfinished
def test_weights_count_and_a_checkpoint_resumes(tmp_path):
    weights = THETA[:, 1] > 0
    whole = fitted(weights=weights, steps=600)
    with pytest.warns(ConvergenceWarning):
        fitted(weights=weights, steps=300, checkpoint=tmp_path / "fit")
    resumed = fitted(weights=weights, steps=600, checkpoint=tmp_path / "fit")
    jax.tree.map(assert_array_equal, whole.model, resumed.model)
    assert (whole.model.sample(KEY, condition=SETS)[:, 1] > 500).mean() > 0.9


@pytest.mark.slow
@unfinished
def test_a_mesh_and_an_outer_bijector_change_nothing():
    flow = continuous_flow(KEY, 2, hidden=(8,), steps=4)
    options = {"condition": None, "steps": 100, "validation_fraction": 0}
    alone = fitted(flow, THETA, **options)
    mesh = Mesh(np.array(jax.devices()[:2]), ("rows",))
    shared = fitted(Transformed(flow, Exp()), np.exp(THETA), mesh=mesh, **options)
    assert_allclose(shared.losses, alone.losses, rtol=1e-3)


def test_flow_matching_needs_its_own_base():
    with pytest.raises(ValueError, match="needs a StandardNormal base"):
        FLOW.replace(base=Normal(np.ones(2)))
    with pytest.raises(ValueError, match="steps must be a positive integer"):
        FLOW.with_steps(0)
