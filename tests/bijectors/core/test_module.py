import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from bijectors import (
    Affine,
    Bijector,
    Exp,
    Module,
    Sequential,
    constraints,
    param,
    static,
    unconstrain,
)
from distributions import Normal, Transformed, Uniform


class Knobs(Module):
    share: jax.Array = param(constraints.interval(0.0, 2.0, closed=True), default=0.0)
    cap: jax.Array = param(constraints.less_than(3.0), default=[1.0, 2.0])
    fixed: jax.Array = param(default=7, trainable=False)
    sizes: tuple = static(default=(1, 2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Normal(0, -1), "Normal: scale must be positive, got -1.0."),
        (lambda: Normal(0, [1, 0]), "got 0.0 at index 1"),
        (lambda: Normal(0, 1e-60), "after rounding to float32"),
        (lambda: Normal(1e60), "loc must be finite, got inf"),
        (lambda: Normal().replace(scale=-2.0), "got -2.0"),
        (lambda: Normal([0, 1], [1, 1, 1]), r"Normal: the batch shapes \(2,\) and \(3,\)"),
        (lambda: Affine(scale=0), "scale must be finite and nonzero"),
        (lambda: Knobs(share=2.5), r"Knobs: share must be in \[0, 2\], got 2.5"),
    ],
)
def test_bad_literals_are_caught_under_jit(build, message):
    with pytest.raises(ValueError, match=message):
        jax.jit(build)()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Normal("0"), "loc must hold real numbers"),
        (lambda: Normal(1j), "loc must hold real numbers"),
        (lambda: Normal().replace(sigma=1.0), "sigma"),
        (lambda: Knobs(sizes=np.ones(2)), "sizes is static"),
        (lambda: Sequential([Exp]), r"Pass an instance, such as Exp\(\)"),
        (lambda: Sequential(Exp()), "bijectors must be a Sequence"),
        (lambda: Transformed(Exp(), Normal()), "base must be a Distribution"),
        (lambda: type("Half", (Bijector,), {})(), "abstract"),
        (lambda: jax.jit(Normal().sample)(jax.random.key(0), 3), "static_argnums"),
    ],
)
def test_wrong_types_are_named(build, message):
    with pytest.raises(TypeError, match=message):
        build()


def test_repr_reads_as_typed():
    assert repr(Knobs()) == "Knobs(share=0.0, cap=[1.0, 2.0], fixed=7.0, sizes=(1, 2))"
    assert repr(Affine(np.zeros((5, 4)), 0.1)) == "Affine(shift=float32[5, 4], scale=0.1)"


def test_python_floats_keep_their_digits_and_never_widen(x64):
    assert Affine(shift=0.1).forward(np.float64(0)) == 0.1
    assert Affine(shift=0.1).forward(np.float32(0)).dtype == np.float32
    assert Normal(np.float32(0), 0.1).sample(jax.random.key(0)).dtype == np.float32


def test_large_integers_do_not_wrap_around():
    assert_allclose(Affine().forward(np.array([3 * 10**12])), 3e12, rtol=1e-7)


def test_unconstrain_round_trips_and_any_raw_value_is_valid():
    model = (Knobs(share=0.5), Affine(1.0, [-2.0, 3.0]))
    raw, build = unconstrain(model)
    assert list(raw) == ["0.share", "0.cap", "1.shift", "1.scale"]
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-6), build(raw), model)
    for far in (-5.0, 5.0):
        knobs, affine = build({path: jnp.full_like(value, far) for path, value in raw.items()})
        knobs.replace()
        assert np.sign(affine.scale).tolist() == [-1, 1]


def test_a_value_on_a_closed_bound_has_a_finite_raw_form():
    raw, build = unconstrain(Knobs(share=0.0))
    assert np.isfinite(raw["share"])
    assert_allclose(build(raw).share, 0, atol=1e-6)


def test_frozen_fields_and_bounds_survive_weight_decay():
    model = Transformed(Uniform(1.0, 2.0), Sequential([Affine(3.0, 4.0), Affine(5.0, 6.0)]))
    raw, build = unconstrain(model, freeze=["bijector.bijectors.0", "*.shift"])
    assert list(raw) == ["bijector.bijectors.1.scale"]
    optimizer = optax.adamw(0.1, weight_decay=1.0)
    updates, _ = optimizer.update(jax.tree.map(jnp.zeros_like, raw), optimizer.init(raw), raw)
    *kept, moved = jax.tree.leaves(build(optax.apply_updates(raw, updates)))
    assert kept == [1, 2, 3, 4, 5]
    assert moved < 6
