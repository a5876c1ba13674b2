import dataclasses
import json
import os
import pickle
import sys
import tracemalloc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import bijectors
from bijectors import Exp, Inverse, Lambda, Sequential, constraints, param, static
from distributions import Normal, Transformed, coupling_flow, load, save
from distributions.saving.schema import VERSION
from tests.distributions.saving.editing import read, write


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.safetensors"
    save(path, Transformed(Normal([0.0, 1.0], 2.0), Exp()))
    return path


def refusal(path, message, **options):
    with pytest.raises(ValueError, match=message) as caught:
        load(path, **options)
    assert str(path) in str(caught.value)


class Affine(bijectors.Affine):
    """A user's class that shares its name with one of the library's."""

    rate: jax.Array = param(constraints.positive, default=1.0)
    extras: dict = dataclasses.field(default_factory=dict)
    settings: tuple = static(default=(None, True, 2, np.inf, "naïve $x$", constraints.simplex))


def test_users_classes_come_through_classes(path):
    model = Sequential([Affine(rate=3.0, extras={"a.b": np.ones(2)}), bijectors.Affine()])
    save(path, model)
    refusal(path, "needs the class 'Affine'; pass it in classes=")
    loaded = load(path, classes=[Affine])
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    assert repr(loaded) == repr(model)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_files_keep_their_dtype_with_x64_on(path, dtype):
    save(path, Normal(jnp.asarray(0.5, dtype), jnp.asarray([2.0], dtype)))
    with jax.enable_x64(True):
        assert load(path).dtype == dtype
    save(path, Normal(jnp.asarray(0.5, dtype), 2.0))
    assert load(path).dtype == dtype


def test_a_float64_file_warns_with_x64_off(path):
    with jax.enable_x64(True):
        save(path, Normal(0.1))
        assert load(path).loc == np.float64(0.1)
    with pytest.warns(UserWarning, match="float64 parameters"):
        assert load(path).loc == np.float32(0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: Sequential([Exp(), Lambda(jnp.sinh)]), "field bijectors.1.forward_function"),
        (lambda: jax.tree.map(jnp.negative, Normal()), "scale must be positive"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(path, model, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        save(path, model())
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(path, Exp())
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_every_truncation_is_refused(path):
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        refusal(path, "truncated")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({"weights": [1.0]}), "not a safetensors file"),
        (b"a,b\n1,2\n3,4\n", "not a safetensors file"),
        (safetensors.numpy.save({"w": np.ones(2)}), "not a model written by"),
    ],
)
def test_foreign_files(path, data, message):
    path.write_bytes(data)
    refusal(path, message)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Exp"', '"this.s"', "no class named 'this.s'"),
        ('"class":"Exp"', '"user_class":"this.s"', "needs the class"),
        ('"Exp"', '"Normal"', "has the fields"),
        ('"1:base.scale"', '"0:base.loc"', "used twice"),
        ('{"array":"0:base.loc"}', "1.0", "loc must be a tensor"),
        ('"fields":{}', '"fields":{', "not valid JSON"),
    ],
)
def test_inconsistent_architectures(path, old, new, message):
    metadata, tensors = read(path)
    assert old in metadata["architecture"]
    write(path, metadata | {"architecture": metadata["architecture"].replace(old, new)}, tensors)
    refusal(path, message)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"1:base.scale": np.array(-1, "f4")}, "scale must be positive"),
        ({"1:base.scale": np.ones(3, "f4")}, "do not broadcast"),
        ({"1:base.scale": np.array(1)}, "dtype int64"),
        ({"spare": np.ones(1, "f4")}, "does not use the tensor 'spare'"),
    ],
)
def test_inconsistent_tensors(path, changes, message):
    metadata, tensors = read(path)
    write(path, metadata, tensors | changes)
    refusal(path, message)


def test_a_newer_version(path):
    metadata, tensors = read(path)
    write(path, metadata | {"version": str(VERSION + 1)}, tensors)
    refusal(path, f"format version {VERSION + 1}, newer")


def test_limits_are_enforced_before_allocating(path):
    metadata, _ = read(path)
    huge = json.dumps({"w": {"dtype": "F32", "shape": [2**34], "data_offsets": [0, 2**36]}})
    wide = {"bijectors": [{"class": "Exp", "fields": {}}], "sizes": [10**11]}
    deep = {"layers": wide["bijectors"][0], "memory": "auto", "depth": 10**9, "permutations": None}
    tracemalloc.start()
    path.write_bytes((2**26).to_bytes(8, "little") + b"{}")
    refusal(path, "over the limit")
    path.write_bytes(len(huge).to_bytes(8, "little") + huge.encode())
    refusal(path, "truncated")
    for architecture in (
        *("[" * depth + "]" * depth for depth in (40, 100_000)),
        json.dumps({"class": "Blockwise", "fields": wide}),
        json.dumps({"class": "Scan", "fields": deep}),
    ):
        write(path, metadata | {"architecture": architecture}, {})
        refusal(path, "limit")
    origin = json.dumps({"class": "LorentzExpMap", "fields": {"origin": {"array": "x"}}})
    write(path, metadata | {"architecture": origin}, {"x": np.zeros((10**9, 0), "f4")})
    refusal(path, "limit")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def test_the_nesting_limit_is_the_same_for_both(path):
    model = Exp()
    for _ in range(32):
        model = Inverse(model)
    save(path, model)
    assert jax.tree.structure(load(path)) == jax.tree.structure(model)
    with pytest.raises(ValueError, match="limit of 32"):
        save(path, Inverse(model))


def test_a_stack_and_a_foreign_network_are_refused_in_the_users_terms(tmp_path):
    keys = jax.random.split(jax.random.key(0), 3)
    stack = jax.vmap(lambda key: coupling_flow(key, 2, layers=2, hidden=(2,)))(keys)
    with pytest.raises(ValueError, match=r"stack of models, as vmap makes.*Save each member"):
        save(tmp_path / "flow", stack)
    save(tmp_path / "flow", jax.tree.map(lambda x: x[1], stack))
    flow = coupling_flow(keys[0], 2, embedding=eqx.nn.Linear(3, 2, key=keys[1]), condition_shape=3)
    with pytest.raises(ValueError, match=r"embedding holds a network of another library"):
        save(tmp_path / "flow", flow)
