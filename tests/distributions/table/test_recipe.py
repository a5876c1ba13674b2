"""The recipe changes by small steps, and trains a large table too."""

import itertools

import jax
import numpy as np
import pytest

from benchmarks.large_table import simulate
from distributions import fit_density
from distributions.table.recipe import EnsembleOptions, choose_recipe


@pytest.mark.parametrize("columns", [1, 10, 100])
def test_a_few_more_rows_change_the_recipe_by_one_step_at_most(columns):
    options = EnsembleOptions(None, None, 1000, progress=False)
    sizes = np.geomspace(20, 10**5, 90).astype(int)
    recipes = [choose_recipe(np.ones((columns, rows), bool), options) for rows in sizes]
    for before, after in itertools.pairwise(recipes):
        assert before.members - after.members in (0, 1)
        assert before.orders - after.orders in (0, 1)
        assert after.hidden[0] - before.hidden[0] in (0, 16)
        assert 0 < after.preferred - before.preferred < 0.03


@pytest.mark.slow
def test_a_large_table_comes_near_the_truth():
    table, (test, truth) = simulate(30_000, 3, 0)[0], simulate(5000, 3, 1)
    density = fit_density(jax.random.key(0), table, progress=False)
    assert 0 < np.mean(truth - density.log_prob(test)) < 0.05
    assert density.result.converged
