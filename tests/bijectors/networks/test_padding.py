"""An item that is all NaN is absent."""

import jax
import numpy as np
import pytest

import distributions as d
from bijectors import networks

KEY = jax.random.key(0)
ENCODERS = pytest.mark.parametrize("kind", [networks.SetEncoder, networks.SeriesEncoder])
ITEMS = np.random.default_rng(0).normal(size=(7, 2)).astype(np.float32)


def padded(items, length):
    return np.pad(items, [(0, length - len(items)), (0, 0)], constant_values=np.nan)


@ENCODERS
def test_padding_changes_nothing(kind):
    encoder = kind(KEY, 2, 3, hidden=(4, 4))
    encoder = encoder.replace(by_count=np.ones_like(encoder.by_count))
    np.testing.assert_allclose(encoder(padded(ITEMS, 12)), encoder(ITEMS), rtol=1e-4, atol=1e-6)
    gradient = jax.grad(lambda encoder: encoder(padded(ITEMS, 12)).sum())(encoder)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@ENCODERS
def test_half_an_item_is_still_a_missing_value(kind):
    embedding = kind(KEY, 2, 3, hidden=(4,))
    flow = d.coupling_flow(KEY, 1, layers=1, embedding=embedding, condition_shape=(9, 2))
    conditions = np.stack([padded(ITEMS, 9)] * 30)
    conditions[1, 0, 0] = np.nan
    assert np.isnan(flow.log_prob([0.0], condition=conditions[:2])).tolist() == [False, True]
    with pytest.raises(ValueError, match="condition has nan at row 1"):
        d.fit(KEY, flow, np.arange(30.0), condition=conditions)
