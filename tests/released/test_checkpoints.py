"""A checkpoint that a release wrote resumes, and goes on as that release did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.released import fits

FILES = sorted(Path(__file__).parent.glob("checkpoints/*/*.safetensors"))
# A stream is shuffled now, so it goes on with other batches.
GO_ON_OTHERWISE = {"default-stream"}
# These had bare splines. They go on from the same density, with more to train.
WIDENED = {"adam-conditional"} | {
    f"default-{x}" for x in ("bounded", "coupling", "embedded", "frozen", "inverse", "periodic")
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_resumes(path, tmp_path):
    arguments, taken, steps = fits.calls()[path.stem]
    record = json.loads(path.with_suffix(".json").read_text())
    result, log_prob = fits.run(arguments, steps, shutil.copy(path, tmp_path))
    if "so_far" in record:
        so_far = fits.run(arguments, taken, shutil.copy(path, tmp_path / "again"))[1]
        np.testing.assert_allclose(so_far, record["so_far"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(result.losses[:taken], record["losses"][:taken], rtol=1e-6)
    if path.stem in GO_ON_OTHERWISE:
        assert len(result.losses) == steps
        assert result.losses[-10:].mean() < np.mean(record["losses"][taken - 10 : taken])
        assert result.losses[taken] == pytest.approx(record["losses"][taken], abs=0.3)
        return
    if path.stem in WIDENED:
        assert result.losses[taken] == pytest.approx(record["losses"][taken], rel=1e-4)
        assert result.losses[-10:].mean() < np.mean(record["losses"][-10:]) + 0.02
        assert result.losses[-10:].mean() < result.losses[taken - 10 : taken].mean()
        return
    np.testing.assert_allclose(log_prob, record["log_prob"], rtol=1e-3, atol=1e-3)
    if path.stem.startswith("lbfgs"):  # The way to the maximum is not promised.
        assert result.converged
        assert result.losses[-1] <= record["losses"][-1] + 1e-6
    else:
        np.testing.assert_allclose(result.losses, record["losses"], rtol=1e-3)
