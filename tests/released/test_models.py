"""Files that a release wrote keep opening, and keep their meaning."""

import importlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from bijectors import Module
from distributions import load, save
from distributions.saving.legacy.architectures import migrated
from distributions.saving.names import CLASSES as STORED
from distributions.saving.names import NAMES
from distributions.saving.schema import VERSION, is_ours
from tests.distributions.saving.editing import read
from tests.released.fits import KEY
from tests.released.specimens import CLASSES, FOLDER, outputs, table

FILES = sorted(FOLDER.glob("*/*.safetensors"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_gives_the_recorded_outputs(path):
    record = json.loads(path.with_suffix(".json").read_text())
    found = outputs(load(path, classes=CLASSES), record["x"], record["condition"])
    for result, expected in zip(found, record["outputs"], strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_table_density_of_version_1_draws_the_same_rows():
    path = FOLDER / "version_1" / "TableDensity-supports.safetensors"
    record = json.loads(path.with_suffix(".json").read_text())
    given = {name: np.array(record["x"][name][:6]) for name in ("group", "age")}
    drawn = load(path).sample(KEY, given=given)
    assert list(drawn) == list(record["samples"])
    assert drawn.pop("group").tolist() == record["samples"]["group"]
    for name, column in drawn.items():
        np.testing.assert_allclose(column, record["samples"][name], rtol=1e-4)


@pytest.mark.parametrize("name", ["saturated-series", "saturated-own", "TableDensity-supports"])
def test_a_model_of_version_1_is_saved_again_whole(name, tmp_path):
    old = FOLDER / "version_1" / f"{name}.safetensors"
    save(tmp_path / "new", load(old, classes=CLASSES))
    (_, before), (header, after) = read(old), read(tmp_path / "new")
    assert header["version"] == str(VERSION)
    assert sorted(x.tobytes() for x in after.values()) == sorted(
        x.tobytes() for x in before.values()
    )


def test_every_class_has_a_file():
    headers = (read(path)[0] for path in FILES)
    text = str([migrated(json.loads(h["architecture"]), int(h["version"]), {}) for h in headers])
    assert set(STORED) - set(re.findall(r"'class': '(\w+)'", text)) == {"Lambda"}


def test_every_class_that_holds_only_data_has_a_stored_name():
    def descendants(cls):
        return {cls}.union(*map(descendants, cls.__subclasses__()))

    importlib.import_module("distributions.numpyro")
    ours = {cls for cls in descendants(Module) if is_ours(cls) and not inspect.isabstract(cls)}
    never_held = {"Constrain", "Module", "Trainable", "_Listener"}
    foreign = {"AnyModel", "Fixed", "ForeignNetwork", "FromNumPyro"}
    assert {cls.__name__ for cls in ours - set(NAMES)} == never_held | foreign


@pytest.mark.slow
def test_a_new_process_gets_the_same_bits(tmp_path):
    names = ["Transformed-coupling_flow", "TableDensity"]
    flow, density = (load(FOLDER / "version_1" / f"{name}.safetensors") for name in names)
    save(tmp_path / "flow", flow)
    save(tmp_path / "density", density)
    np.savez(tmp_path / "rows.npz", **table())
    script = """
import sys, jax, numpy as np
from distributions import load
jax.config.update("jax_platforms", sys.argv[2])
flow, density = (load(f"{sys.argv[1]}/{name}") for name in ("flow", "density"))
rows = dict(np.load(f"{sys.argv[1]}/rows.npz"))
np.savez(f"{sys.argv[1]}/out.npz", flow.sample(jax.random.key(1), 5), density.log_prob(rows))
"""
    command = [sys.executable, "-c", script, tmp_path, jax.config.jax_platforms or ""]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    draws, scores = np.load(tmp_path / "out.npz").values()
    np.testing.assert_array_equal(draws, flow.sample(jax.random.key(1), 5))
    np.testing.assert_array_equal(scores, density.log_prob(table()))
