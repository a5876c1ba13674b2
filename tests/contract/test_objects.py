"""Rules for every bijector and distribution that can be checked without compiling."""

import copy
import dataclasses
import functools
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import ShapeDtypeStruct

from bijectors import Bijector, unconstrain
from bijectors.parameters import parameters
from tests.contract.catalog import evaluate, over, total


def shapes(case, shape=None, dtype=np.float32):
    x = ShapeDtypeStruct(case.x.shape if shape is None else shape, dtype)
    return jax.eval_shape(evaluate, case.model, x, case.condition)


@over()
def test_is_a_frozen_pytree_of_float_arrays(case):
    model = case.model
    leaves, structure = jax.tree.flatten(model)
    assert all(isinstance(a, jax.Array) and jnp.issubdtype(a.dtype, jnp.floating) for a in leaves)
    assert set(vars(model)) == {field.name for field in dataclasses.fields(model)}
    assert repr(model).startswith(type(model).__name__ + "(")
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.anything = 1.0
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model.replace()):
        assert len({model, twin}) == 2
        assert jax.tree.structure(twin) == structure
        for a, b in zip(jax.tree.leaves(twin), leaves, strict=True):
            np.testing.assert_array_equal(a, b)


@over()
def test_passes_through_grad_optax_scan_and_vmap(case):
    def step(model, x):
        gradient = jax.grad(total)(model, x, case.condition)
        optimizer = optax.adam(1e-3)
        return optax.apply_updates(
            model, optimizer.update(gradient, optimizer.init(model))[0]
        ), None

    def train(model, x):
        return jax.lax.scan(step, model, x[None])[0]

    stacked = jax.eval_shape(jax.vmap(train, (None, 0)), case.model, case.x[None])
    assert jax.tree.structure(stacked) == jax.tree.structure(case.model)
    for new, old in zip(jax.tree.leaves(stacked), jax.tree.leaves(case.model), strict=True):
        assert (new.shape, new.dtype) == ((1, *old.shape), old.dtype)


@over()
def test_concrete_parameters_are_checked_under_jit(case):
    model = case.model
    for name in model._params:
        broken = {name: np.full(getattr(model, name).shape, np.nan)}
        with pytest.raises(ValueError, match=rf"(?s){type(model).__name__}: {name} must be.*nan"):
            jax.jit(functools.partial(model.replace, **broken))()
    jax.eval_shape(lambda traced: traced.replace(), model)


@over()
def test_frozen_fields_are_left_out(case):
    trainable = [path for path, _, spec in parameters(case.model) if spec.trainable]
    raw = jax.eval_shape(lambda model: unconstrain(model, freeze=trainable[:1])[0], case.model)
    assert set(raw) == set(trainable[1:])
    with pytest.raises(ValueError, match="no_such_field"):
        unconstrain(case.model, freeze="no_such_field")


@over()
@pytest.mark.parametrize(
    ("given", "value"),
    [("float16", "float16"), ("bfloat16", "bfloat16"), ("int32", "float32")],
)
def test_dtype_follows_the_input(case, given, value):
    expected = [value, "float32"] * 2 if isinstance(case.model, Bijector) else ["float32"]
    assert [str(result.dtype) for result in shapes(case, dtype=jnp.dtype(given))] == expected


@over()
def test_float64_input_gives_float64(case):
    _ = case.model  # Built in float32, as for the other tests.
    with jax.enable_x64(True):
        assert {str(result.dtype) for result in shapes(case, dtype=np.float64)} == {"float64"}


@over()
def test_batches_broadcast_and_may_be_empty(case):
    event = case.x.shape[len(case.batch) :]
    ones = (1,) * len(case.model.batch_shape)
    results = shapes(case, (0, 5, *ones, *event))
    assert results[-1].shape == (0, 5, *case.model.batch_shape)
    if isinstance(case.model, Bijector):
        assert results[0].shape == results[1].shape + case.model.forward_event_shape(event)
        assert results[2].shape == results[3].shape + event
        assert case.model.inverse_event_shape(case.model.forward_event_shape(event)) == event


@over()
def test_events_and_conditions_must_fit(case):
    model, event = case.model, case.x.shape[len(case.batch) :]
    with pytest.raises(ValueError, match="condition"):
        evaluate(model, case.x, np.zeros(2) if case.condition is None else None)
    if case.condition is not None:
        with pytest.raises(ValueError, match="condition"):
            evaluate(model, case.x, np.repeat(case.condition, 2, axis=-1))
    if event:
        with pytest.raises(ValueError, match=re.escape("()")):
            evaluate(model, 1.0, case.condition)
    fixed = model._event_shape if isinstance(model, Bijector) else model._event_pattern
    if fixed and (fixed[-1] or 1) > 1:
        narrow = case.x[..., :1]
        with pytest.raises(ValueError, match=re.escape(str(narrow.shape))):
            evaluate(model, narrow, case.condition)
