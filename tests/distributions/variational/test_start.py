"""The diagnostics and the Gaussian search, which run on the host."""

import numpy as np
import pytest
from scipy import stats

from distributions.fitting.frame import Frame
from distributions.sampling.gaussian import best_gaussian
from distributions.variational.pareto import pareto_k


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.6, 1.2])
def test_pareto_k_recovers_a_known_tail(k):
    ratios = stats.genpareto(k).ppf((np.arange(100_000) + 0.5) / 100_000)
    assert pareto_k(np.log(ratios) - 5000) == pytest.approx(k, abs=0.02)


def test_pareto_k_of_degenerate_ratios():
    noise = np.random.default_rng(0).normal(size=4000)
    assert pareto_k(1e-6 * noise) == pareto_k(np.zeros(4000)) == 0
    assert pareto_k(1e4 * noise) > 0.7
    assert pareto_k(np.append(noise, np.nan)) == pareto_k(np.full(100, -np.inf)) == np.inf


def search(evaluate, scale):
    rng = np.random.default_rng(0)
    given = Frame(np.zeros(len(scale)), scale)
    return best_gaussian(evaluate, given, rng.normal(size=(512, len(scale))), rng)


def test_a_far_and_nearly_singular_gaussian_is_found():
    loc = np.array([1e5, -3.0, 0.5])
    scale = np.array([[1e3, 0, 0], [-1e-2, 1e-5, 0], [1.0, 1.0, 1e-2]])
    whiten = np.linalg.inv(scale)

    def evaluate(x):
        z = (x - loc) @ whiten.T
        return -0.5 * np.sum(z**2, axis=1), -z @ whiten

    full, diagonal = search(evaluate, np.eye(3)), search(evaluate, np.ones(3))
    np.testing.assert_allclose(whiten @ (full.loc - loc), 0, atol=1e-2)
    np.testing.assert_allclose(whiten @ full.scale, np.eye(3), atol=1e-2)
    np.testing.assert_allclose(whiten @ (diagonal.loc - loc), 0, atol=0.3)
    np.testing.assert_allclose(diagonal.scale, np.diag(whiten.T @ whiten) ** -0.5, rtol=0.15)


def test_the_mode_of_a_funnel_is_no_trap():
    def evaluate(x):
        v, rest = x[:, :1], x[:, 1:] * np.exp(-x[:, :1] / 2)
        squares = np.sum(rest**2, axis=1, keepdims=True)
        gradients = np.hstack([-v / 9 - 4.5 + squares / 2, -rest * np.exp(-v / 2)])
        return (-(v**2) / 18 - 4.5 * v - squares / 2)[:, 0], gradients

    # The mode is at -40.5. The best Gaussian has mean 0 and precision 1/9 + 9/2.
    found = search(evaluate, np.eye(10))
    assert abs(found.loc[0]) < 1
    assert found.scale[0, 0] == pytest.approx((1 / 9 + 4.5) ** -0.5, rel=0.15)


def test_a_start_at_which_the_density_overflows_is_left_behind():
    def evaluate(x):  # 400 Poisson counts at a rate of exp(1000 x)
        rate = np.exp(1000 * x)
        return (4e5 * x - rate)[:, 0], 4e5 - 1000 * rate

    found = search(evaluate, np.eye(1))
    np.testing.assert_allclose(found.loc, np.log(400) / 1000, rtol=1e-3)
    np.testing.assert_allclose(found.scale, 1 / 20_000, rtol=0.05)
