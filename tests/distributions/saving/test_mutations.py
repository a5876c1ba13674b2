"""A changed file is refused by name, or is still a model that works. Nothing else may happen."""

import json
import random

import jax
import numpy as np
import pytest

from bijectors import Bijector
from distributions import Distribution, TableDensity, load
from tests.distributions.saving.editing import read, write
from tests.released.specimens import CLASSES, FOLDER

pytestmark = pytest.mark.slow
FILES = sorted(FOLDER.glob("version_1/*.safetensors"))
ODD_VALUES = [None, True, -1, 0, 2, 10**12, 0.5, "", "gelu", [], [0], [[]], {}, {"float": "nan"}]


def attempt(path):
    try:
        return load(path, classes=CLASSES)
    except ValueError as error:
        if str(path) not in str(error):
            raise
        return None


def slots(node):
    """Every (container, key) under a JSON node."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def change_architecture(rng, metadata, tensors):
    root = json.loads(metadata["architecture"])
    places = list(slots(root))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    move = rng.choice(["odd", "odd", "copy", "delete", "class"])
    if move == "delete":
        del holder[key]
    elif move == "class":
        holder, key = rng.choice([place for place in places if place[1] == "class"])
        holder[key] = rng.choice(FILES).stem.partition("-")[0]
    else:
        value = rng.choice(ODD_VALUES) if move == "odd" else other[other_key]
        holder[key] = json.loads(json.dumps(value))
    metadata["architecture"] = json.dumps(root)


def change_tensor(rng, metadata, tensors):
    name = rng.choice(sorted(tensors))
    old = tensors[name]
    flat = old.ravel()
    new = rng.choice(
        [old[None], old.T, flat, flat[:0], flat[1:], flat[:1].sum(), np.tile(old, 2), old * -1]
    )
    tensors[name] = np.array(new, rng.choice([old.dtype] * 3 + ["f2", "i4", "?"]), order="C")


def trace(model):
    """Use a model whose shapes it declares itself, which must not fail for its own reasons."""
    if isinstance(model, TableDensity):
        model = model.distribution
    if not isinstance(model, Distribution):
        return repr(model), isinstance(model, Bijector) and (model.domain, model.batch_shape)
    condition = None
    if model.condition_shape is not None:
        steps = model.event_shape[: model._condition_ndims - len(model.condition_shape)]
        condition = jax.ShapeDtypeStruct(steps + model.condition_shape, np.float32)

    def run(model, condition):
        draw = model.sample(jax.random.key(0), condition=condition)
        return model.log_prob(draw, condition=condition)

    return jax.eval_shape(run, model, condition)


def test_changed_bytes_never_give_another_model(tmp_path):
    rng, path = random.Random(0), tmp_path / "model"
    for source in rng.choices(FILES, k=300):
        data = bytearray(source.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        if attempt(path) is not None:  # Padding, say.
            np.testing.assert_equal(read(path), read(source))


@pytest.mark.parametrize("change", [change_architecture, change_tensor])
def test_edits_with_a_right_checksum(change, tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "model", []
    sources = [source for source in FILES if read(source)[1]]
    for source in rng.choices(sources, [s.stat().st_size ** 0.5 for s in sources], k=200):
        metadata, tensors = read(source)
        change(rng, metadata, tensors)
        write(path, metadata, tensors)
        refused.append((model := attempt(path)) is None)
        if model is not None:
            trace(model)
    assert 0.3 < np.mean(refused) < 1
