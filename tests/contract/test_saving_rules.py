"""Every object is saved whole, or refused."""

import jax
import numpy as np
import pytest

from distributions import load, save
from tests.contract.catalog import over


@over()
def test_comes_back_bit_for_bit(case, tmp_path):
    path = tmp_path / "model.safetensors"
    if not case.saves:
        with pytest.raises(ValueError, match=r"the field \S+ holds"):
            save(path, case.model)
        assert not list(tmp_path.iterdir())
        return
    save(path, case.model)
    loaded = load(path)
    save(path, jax.device_get(case.model))
    assert jax.tree.all(jax.tree.map(np.array_equal, load(path), loaded))
    assert jax.tree.structure(loaded) == jax.tree.structure(case.model)
    for new, old in zip(jax.tree.leaves(loaded), jax.tree.leaves(case.model), strict=True):
        assert (new.shape, new.dtype) == (old.shape, old.dtype)
        assert np.asarray(new).tobytes() == np.asarray(old).tobytes()
