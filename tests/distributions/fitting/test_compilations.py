"""Users wait for every program that is compiled, so their number is pinned."""

import contextlib
import logging
import re

import jax
import numpy as np
import pytest

import bijectors as b
import distributions as d

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:fit. not converged")


@pytest.fixture
def compiled(caplog):
    @contextlib.contextmanager
    def recording():
        names = []
        caplog.clear()
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            yield names
        names += re.findall(r"Compiling jit\((\S+)\)", caplog.text)

    jax.clear_caches()
    return recording


def test_a_small_fit_compiles_its_loss_once_for_any_number_of_rows(compiled):
    x = np.random.default_rng(0).gumbel(size=9000)
    with compiled() as first:
        d.fit(KEY, d.SinhArcsinhNormal(), x[:5000]).standard_errors()
    with compiled() as later:
        for rows in (100, 777, 4096, 9000):
            d.fit(KEY, d.SinhArcsinhNormal(), x[:rows]).standard_errors()
    assert first.count("_evaluate") == 1
    assert len(first) <= 6, first
    assert later == []


def test_a_flow_compiles_its_loss_once_for_any_number_of_rows(compiled):
    x = np.random.default_rng(0).gumbel(size=(9000, 2))
    flow = d.coupling_flow(KEY, 2, layers=2, hidden=(4,), transformer=b.Affine())
    with compiled() as first:
        d.fit(KEY, flow, x[:5000], steps=30, progress=False)
    with compiled() as later:
        for rows in (150, 3000, 9000):
            d.fit(KEY, flow, x[:rows], steps=30, progress=False)
    assert first.count("_round") == 1
    assert len(first) <= 6, first
    assert later == []
