"""Ready-made flows on constraints and circles, and trained densities that integrate to 1."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bijectors as b
from bijectors import constraints
from distributions import (
    StandardNormal,
    Transformed,
    autoregressive_flow,
    continuous_flow,
    coupling_flow,
    fit,
    load,
    save,
)

KEY, RNG, ROWS = jax.random.key(0), np.random.default_rng(0), 2000
SMALL = {"layers": 2, "hidden": (16,)}
TURN = np.linspace(-np.pi, np.pi, 301)


def mass(model, first, second, **options):
    """The integral over the cells of a grid with these edges."""
    grid = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in (first, second))), -1)
    return np.sum(model.prob(grid, **options) * np.outer(np.diff(second), np.diff(first)))


def reloaded(model, folder):
    save(folder / "model.safetensors", model)
    return load(folder / "model.safetensors")


def test_a_fresh_flow_on_a_box_is_uniform_up_to_the_walls():
    box = constraints.interval([0.0, -2.0], [1e-3, 6.0], closed=True)
    flow = coupling_flow(KEY, 2, layers=1, transformer=b.Affine(), hidden=(1,), support=box)
    points = [[1e-9, 5.99999], [4e-4, 1.0], [0.0, 6.0], [2e-3, 0.0]]
    assert_allclose(flow.log_prob(points), [-np.log(8e-3)] * 3 + [-np.inf], rtol=1e-5)


@pytest.mark.parametrize(
    ("support", "event"),
    [
        (constraints.simplex, (3,)),
        (constraints.ordered, (3,)),
        (constraints.corr_cholesky, (3, 3)),
        (constraints.interval([0.0, -np.inf, 1.0], [1.0, np.inf, np.inf]), (3,)),
    ],
)
def test_features_counts_the_constrained_numbers(support, event):
    assert continuous_flow(KEY, 3, hidden=(1,), support=support).event_shape == event


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"support": (0, 1)}, "support must be a constraint"),
        ({"support": constraints.interval(0.0, np.ones(3))}, "one for each of the 2"),
        ({"periodic": (2,)}, "positions from 0 to 1"),
        ({"periodic": (True, False)}, "positions from 0 to 1"),
        ({"periodic": (0, 1), "transformer": b.Affine()}, "circle onto itself"),
        ({"periodic": (0,), "support": constraints.simplex}, "beside periodic features"),
        ({"embedding": lambda c: c}, "needs condition_shape"),
        ({"condition_shape": (2, 3), "condition_features": 4}, "fits neither"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        coupling_flow(KEY, 2, **options)


@pytest.mark.slow
def test_fit_starts_on_a_half_line_and_leaves_its_bound():
    logs = RNG.multivariate_normal([-6.0, 9.0], [[0.01, 0.0], [0.0, 4.0]], ROWS)
    options = {"transformer": b.Affine(), "support": constraints.greater_than(-1.0)}
    model = fit(
        KEY, coupling_flow(KEY, 2, **SMALL, **options), np.expm1(logs), progress=False
    ).model
    truth = stats.norm([-6.0, 9.0], [0.1, 2.0]).logpdf(logs) - logs
    assert abs(model.log_prob(np.expm1(logs)).mean() - truth.sum(1).mean()) < 0.02
    assert model.log_prob([-1.001, 0.0]) == -np.inf


@pytest.mark.slow
def test_a_torus_is_learned_and_has_no_seam(tmp_path):
    rng = np.random.default_rng(0)  # Its own, so that the data is the same in any selection.
    first, step = rng.vonmises(3.0, 2.0, ROWS), rng.vonmises(0.0, 8.0, ROWS)
    data = np.column_stack([first % (2 * np.pi), first + step])
    flow = coupling_flow(KEY, 2, periodic=(0, 1), **SMALL)
    model = reloaded(fit(KEY, flow, data, progress=False).model, tmp_path)
    truth = stats.vonmises(2.0, 3.0).logpdf(first) + stats.vonmises(8.0).logpdf(step)
    assert model.log_prob(data).mean() > truth.mean() - 0.1
    assert abs(mass(model, TURN, TURN) - 1) < 2e-3
    score = jax.jit(jax.vmap(jax.value_and_grad(model.log_prob)))
    for axis in (0, 1):
        ends = np.array([-1, 1]) * (np.pi - 1e-10)
        sides = [np.where(np.arange(2) == axis, end, data[:50]) for end in ends]
        with jax.enable_x64(True):  # In float32 the two sides lie far enough apart to differ.
            (below, below_slope), (above, above_slope) = jax.device_get([*map(score, sides)])
        assert_allclose(below, above, atol=1e-3)
        assert_allclose(below_slope, above_slope, atol=0.02)
    assert_allclose(score(data[:50] + np.pi * np.array([2, -4]))[0], score(data[:50])[0], atol=1e-3)
    draws = np.asarray(model.sample(KEY, ROWS), np.float64)
    assert ((-np.pi <= draws) & (draws < np.pi)).all()
    assert np.cos(draws[:, 1] - draws[:, 0]).mean() > 0.9


@pytest.mark.slow
def test_an_angle_beside_a_real_in_its_own_units(tmp_path):
    condition = RNG.normal(500.0, 100.0, (ROWS, 1))
    angle = RNG.vonmises(condition[:, 0] / 100, 4.0)
    data = np.column_stack([1e3 + 0.1 * np.cos(angle) + RNG.normal(0, 0.05, ROWS), angle])
    flow = autoregressive_flow(KEY, 2, periodic=(1,), condition_features=1, **SMALL)
    model = reloaded(fit(KEY, flow, data, condition=condition, progress=False).model, tmp_path)
    entropy = stats.vonmises(4.0).entropy() + stats.norm(0, 0.05).entropy()
    assert model.log_prob(data, condition=condition).mean() > -entropy - 0.1
    assert abs(mass(model, np.linspace(999, 1001, 257), TURN, condition=[500.0]) - 1) < 3e-3
    draws, scores = model.sample_and_log_prob(KEY, ROWS, condition=condition[:1])
    assert (
        np.median(np.abs(model.log_prob(draws[:, 0], condition=condition[0]) - scores[:, 0])) < 0.01
    )


def bernstein():
    transformer = b.Inverse(b.Bernstein.identity(8))
    return b.MaskedAutoregressive(KEY, 2, transformer=transformer, hidden=(16,))


SMOOTH = {
    "block": lambda: b.BlockAutoregressive(KEY, 2),
    "planar": lambda: b.Inverse(b.Scan([b.Planar(k, 2) for k in jax.random.split(KEY, 8)])),
    "bernstein": bernstein,
    "image": lambda: b.Sequential(
        [b.Reshape(2, (1, 2, 1)), b.Coupling(KEY, (1, 2, 1), hidden=(8,)), b.Reshape((1, 2, 1), 2)]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMOOTH)
def test_a_trained_density_beats_a_normal_and_integrates_to_one(name):
    u, v = np.random.default_rng(1).normal(size=(2, ROWS))
    data = np.column_stack([0.6 * (u**2 - 1) + 0.5 * v, u])[:, :: 1 if name == "image" else -1]
    model = fit(KEY, Transformed(StandardNormal((2,)), SMOOTH[name]()), data, progress=False).model
    assert model.log_prob(data).mean() > -np.log(2 * np.pi * np.e) + 0.3
    edges = np.linspace(-15, 15, 301)
    assert abs(mass(model, edges, edges) - 1) < 3e-3
