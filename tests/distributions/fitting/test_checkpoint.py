"""Resuming a fit from its checkpoint, and refusing one that belongs to another."""

import subprocess
import sys
import time

import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

from distributions import Normal, fit
from distributions.training import loop
from tests.distributions.fitting.small_flow import CONDITION, DATA, assert_same, fitted, flow

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:fit. not converged")]

# Writes after every round, slowly enough to be killed in the middle of the fit.
VICTIM = """
import sys, time
from distributions.training import checkpoint
from tests.distributions.fitting.small_flow import fitted

write = checkpoint.write_atomically
checkpoint.write_atomically = lambda *args: (write(*args), time.sleep(0.2))
checkpoint._SECONDS_BETWEEN_WRITES = 0
fitted(checkpoint=sys.argv[1])
"""


def steps_in(path):
    return len(safetensors.numpy.load_file(path)["position.losses"]) if path.exists() else 0


def test_resumes_after_a_kill_to_the_same_model(tmp_path, monkeypatch, pytestconfig):
    path = tmp_path / "runs" / "fit.safetensors"
    with subprocess.Popen([sys.executable, "-c", VICTIM, path], cwd=pytestconfig.rootpath) as job:
        while job.poll() is None and steps_in(path) < 100:
            time.sleep(0.02)
        job.kill()
    unbroken, saved = fitted(), steps_in(path)
    assert 100 <= saved < len(unbroken.losses)

    counts, run_round = [], loop._round

    def spy(*args):
        count, rate = args[-2:]
        counts.append(count if rate else 0)  # Steps of length 0 score the held-out rows.
        return run_round(*args)

    monkeypatch.setattr(loop, "_round", spy)
    assert_same(fitted(checkpoint=path), unbroken)
    assert_same(fitted(checkpoint=path), unbroken)  # A finished fit is only read back.
    assert sum(counts) == len(unbroken.losses) - saved


def test_more_steps_continue_a_finished_fit(tmp_path):
    fitted(steps=40, checkpoint=tmp_path / "fit")
    assert_same(fitted(steps=80, checkpoint=tmp_path / "fit"), fitted(steps=80))


def test_an_optimiser_state_with_keys_and_bfloat16(tmp_path):
    optimizer = optax.chain(optax.add_noise(0.1, 0, key=0), optax.adam(0.1, mu_dtype="bfloat16"))

    def run(steps, **options):
        options |= {"optimizer": optimizer, "steps": steps, "progress": False}
        return fit(jax.random.key(0), Normal(), DATA[:, 0], **options)

    run(100, checkpoint=tmp_path / "fit")
    assert_same(run(200, checkpoint=tmp_path / "fit"), run(200))
    optimizer = optax.sgd(0.1)
    with pytest.raises(ValueError, match="another optimizer"):
        run(200, checkpoint=tmp_path / "fit")


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "fit"
    fitted(steps=20, checkpoint=path)
    return path.read_bytes()


def assert_refused(path, content, reason, **options):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{path.name}' .*{reason}"):
        fitted(checkpoint=path, **options)
    assert path.read_bytes() == content


def test_another_fits_checkpoint_is_refused_and_kept(tmp_path, content):
    changed = DATA.copy()
    changed[1234, 1] += 1e-6
    for reason, options in [
        ("another model", {"model": flow(seed=5)}),
        ("another model", {"model": flow(activation="relu")}),
        ("other data", {"data": changed}),
        ("other data", {"condition": CONDITION[::-1]}),
        ("other data", {"weights": np.arange(len(DATA))}),
        ("another key", {"seed": 2}),
        ("other options", {"batch_size": 32}),
        ("other options", {"freeze": "*.shift"}),
    ]:
        assert_refused(tmp_path / "fit", content, reason, **options)


def test_a_damaged_or_foreign_file_is_refused_and_kept(tmp_path, content):
    flipped = bytearray(content)
    flipped[-200] ^= 1
    foreign = safetensors.numpy.save({"weights": np.zeros(3)})
    for bad in [b"", b"notes", content[:-1], bytes(flipped), foreign]:
        assert_refused(tmp_path / "fit", bad, "damaged, or is not a checkpoint")
