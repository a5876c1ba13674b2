import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bijectors as b
from bijectors.kernels.perceptron import bound_input
from bijectors.networks.activations import ACTIVATIONS
from bijectors.neural import template
from tests.bijectors.neural.helpers import (
    TRANSFORMERS,
    assert_finite,
    assert_trees_close,
    key,
    moved,
    noise,
)

# Features, hidden widths and the condition's length, so that each layer meets each kind of shape.
SHAPES = {
    "affine": (11, (3, 5), 2),
    "spline": (3, (7, 4), None),
    "sinh-arcsinh": (1, (4,), 2),
    "sequential": (3, (), 2),
    "own": (1, (4,), None),
}
layer_classes = pytest.mark.parametrize("cls", [b.Coupling, b.MaskedAutoregressive])


def build(cls, name):
    features, hidden, conditions = SHAPES[name]
    transformer = TRANSFORMERS[name]()
    layer = cls(
        key(), features, transformer=transformer, hidden=hidden, condition_features=conditions
    )
    return layer, noise(6, features), conditions and noise(6, conditions, seed=2)


@layer_classes
@pytest.mark.parametrize("name", TRANSFORMERS)
@pytest.mark.slow
def test_log_det_round_trip_and_dependence(cls, name, x64):
    @jax.jit
    @lambda f: jax.vmap(f, (None, 0, 0))
    def measure(layer, x, condition):
        def forward(x, condition):
            y, log_det = layer.forward_and_log_det(x, condition=condition)
            return y, (y, log_det)

        jacobians, (y, log_det) = jax.jacfwd(forward, (0, 1), has_aux=True)(x, condition)
        return y, log_det, *layer.inverse_and_log_det(y, condition=condition), *jacobians

    fresh, x, condition = build(cls, name)
    x[0] = 0.01
    assert_trees_close(measure(fresh, x, condition)[:4], (x, 0, x, 0), atol=1e-14)

    y, log_det, back, inverse_log_det, by_x, by_condition = measure(moved(fresh), x, condition)
    assert np.abs(y - x).max() > 0.1
    assert_allclose(log_det, np.linalg.slogdet(by_x)[1], atol=1e-9)
    assert_trees_close((back, inverse_log_det), (x, -log_det), atol=1e-9)
    assert not np.triu(by_x, 1).any()
    if condition is not None:
        transformed = slice(fresh.features // 2 if cls is b.Coupling else 0, None)
        assert np.all(np.abs(by_condition).max(0)[transformed] > 0)


@layer_classes
def test_a_fresh_layer_keeps_small_numbers_in_float32(cls):
    for name in ("affine", "spline"):
        layer = cls(key(), 2, transformer=TRANSFORMERS[name](), hidden=(4,))
        assert_trees_close(layer.forward_and_log_det([0.01, 0.01]), (0.01, 0.0), atol=2e-7)


@pytest.mark.parametrize(
    ("cls", "name"),
    [(b.MaskedAutoregressive, "affine"), (b.Coupling, "spline"), (b.Coupling, "sinh-arcsinh")],
)
@pytest.mark.slow
def test_extreme_weights_and_inputs_stay_finite(cls, name):
    @jax.jit
    def measure(layer, x, condition):
        def total(layer, x):
            forward = layer.forward_and_log_det(x, condition=condition)
            inverse = layer.inverse_and_log_det(x, condition=condition)
            return sum(part.mean() for part in (*forward, *inverse))

        return jax.value_and_grad(total, (0, 1))(layer, x)

    layer, x, condition = build(cls, name)
    for amount in (1.0, 30.0, 1e4):
        for scale in (1.0, 1e6):
            far = None if condition is None else scale * condition
            assert_finite(measure(moved(layer, amount), scale * x, far))


def one_pass_per_feature(layer, x, condition):
    """The plain method: the whole masked network, once for each feature."""
    degrees = layer._degrees()

    def improve(y, _):
        h = bound_input(y if condition is None else jnp.concatenate([condition, y], -1))
        for i, dense in enumerate(layer.conditioner.layers):
            h = ACTIVATIONS["gelu"](h) if i else h
            h = h @ (dense.weight * (degrees[i + 1][:, None] >= degrees[i])).T + dense.bias
        outputs = jnp.moveaxis(h.reshape(*x.shape, -1), -1, 0)
        y, log_det = template.offset(layer.transformer, outputs).forward_and_log_det(x)
        return y, log_det.sum(-1)

    y, log_dets = jax.lax.scan(improve, x, length=layer.features)
    return y, log_dets[-1]


@pytest.mark.parametrize(("features", "hidden", "conditions"), [(19, (7, 45), 2), (4, (9,), None)])
@pytest.mark.slow
def test_sampling_and_its_gradient_match_one_pass_per_feature(features, hidden, conditions, x64):
    layer = b.MaskedAutoregressive(key(), features, hidden=hidden, condition_features=conditions)
    layer = moved(layer.replace(transformer=b.Affine(0.5, -1.5)), 0.2)
    x, condition = noise(2, 3, features), conditions and noise(2, 3, conditions, seed=2)

    def measure(method):
        def total(conditioner, x, condition):
            y, log_det = method(layer.replace(conditioner=conditioner), x, condition)
            return jnp.sin(y).sum() + log_det.sum(), (y, log_det)

        return jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))(layer.conditioner, x, condition)

    fast = measure(lambda layer, x, c: layer.forward_and_log_det(x, condition=c))
    assert_trees_close(fast, measure(one_pass_per_feature), rtol=1e-9, atol=1e-10)


def test_wide_layers_skip_only_zeros(x64):
    layer = moved(b.MaskedAutoregressive(key(), 5, hidden=(250, 270), condition_features=1), 0.05)
    x, condition = noise(3, 5), noise(3, 1)
    y, log_det = jax.jit(one_pass_per_feature)(layer, x, condition)
    assert_trees_close(layer.inverse_and_log_det(y, condition=condition), (x, -log_det), atol=1e-9)


def test_a_networks_spline_is_the_public_one_with_rescaled_parameters(x64):
    spline = b.RationalQuadraticSpline([1.0, 3.0], [2.0, 1.0], [0.4], bound=2.0)

    def plain(spline, outputs, x):
        square = (1 + jnp.abs(outputs.T)) ** 2
        factors = jnp.split((32 * (square + 1) / (square + 63)) ** jnp.sign(outputs.T), [2, 4], -1)
        rescaled = [p * f for p, f in zip(jax.tree.leaves(spline), factors, strict=True)]
        return b.RationalQuadraticSpline(*rescaled, bound=2.0).forward_and_log_det(x)

    def measure(method):
        def total(*arguments):
            y, log_det = method(*arguments)
            return (y * log_det).sum()

        return jax.jit(jax.value_and_grad(total, (0, 1, 2)))(spline, 3 * noise(5, 9), noise(9))

    assert_trees_close(measure(template.transform), measure(plain), rtol=1e-9, atol=1e-12)


def test_a_mask_names_the_features_that_pass_unchanged():
    layer = moved(b.Coupling(key(), 4, mask=[0, 1, 0, 1], hidden=(4,)))
    x = noise(4)
    assert (layer.forward(x) == x).tolist() == [False, True, False, True]


@layer_classes
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"features": 0}, ValueError, "features must be a positive integer"),
        ({"hidden": 8}, TypeError, "hidden must list the widths"),
        ({"hidden": (4, 0)}, ValueError, "each hidden width"),
        ({"activation": jax.nn.relu}, ValueError, "activation must be one of the names"),
        ({"condition_features": 0}, ValueError, "condition_features must be"),
        ({"transformer": b.Affine}, TypeError, "transformer must be a bijector"),
        ({"transformer": b.Exp()}, ValueError, "reals onto the reals"),
        ({"transformer": b.Reverse()}, ValueError, "must be elementwise"),
        ({"transformer": b.Affine([0.0, 1.0])}, ValueError, r"batch shape \(2,\)"),
    ],
)
def test_bad_arguments(cls, arguments, error, message):
    with pytest.raises(error, match=message):
        cls(key(), **{"features": 2} | arguments)


@pytest.mark.parametrize("mask", [[True], [True, True], [0, 2]])
def test_bad_masks(mask):
    with pytest.raises(ValueError, match="mask"):
        b.Coupling(key(), 2, mask=mask)


@layer_classes
def test_fields_must_agree_with_the_network(cls):
    with pytest.raises(ValueError, match="the conditioner maps"):
        cls(key(), 2, hidden=(4,)).replace(transformer=TRANSFORMERS["spline"]())
