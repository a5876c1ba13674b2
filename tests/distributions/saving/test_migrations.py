"""Architectures of an older version are rewritten before anything is built from them."""

import json

import jax

from bijectors import Affine, Recurrent
from distributions import load, save
from distributions.saving.legacy.architectures import CHANGES, migrated
from tests.distributions.saving.editing import read, write

OLD = {"class": "MLP", "fields": {"units": [{"class": "ConditionUnits", "fields": {}}]}}


def test_classes_are_renamed_and_gain_fields_at_any_depth():
    units = {"class": "ConditionUnits", "fields": {"warp": None}}
    new = {"class": "Conditioner", "fields": {"units": [units]}}
    assert migrated({"table": {"a": {"dict": {"b": OLD}}}}, 1, {}) == {
        "table": {"a": {"dict": {"b": new}}}
    }
    assert migrated(OLD, 2, {}) == OLD


def test_a_users_text_is_left_alone():
    entries = {"dict": {"class": "MLP", "fields": {"dict": {}}}}
    assert migrated(entries, 1, {}) == entries


def test_a_users_subclass_gains_the_fields_of_its_base(tmp_path):
    class Forecaster(Recurrent):
        pass

    model = Forecaster(jax.random.key(0), 1, transformer=Affine(), hidden_size=2)
    save(path := tmp_path / "model", model)
    metadata, tensors = read(path)
    architecture = json.loads(metadata["architecture"])
    for name in CHANGES[2].added["Recurrent"]:
        del architecture["fields"][name]
    write(path, metadata | {"version": "1", "architecture": json.dumps(architecture)}, tensors)
    assert jax.tree.structure(load(path, classes=[Forecaster])) == jax.tree.structure(model)
