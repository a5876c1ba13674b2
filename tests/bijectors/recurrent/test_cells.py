import jax
import numpy as np
import pytest

from bijectors.recurrent.cells import CELLS

HIDDEN = 3


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference(name, w, inputs):
    """The papers' equations, a gate and a step at a time, for real or complex weights."""
    h = c = np.zeros(HIDDEN)
    outputs = []
    for x in inputs:
        wx, uh = (
            (w["input_weight"] @ x).reshape(-1, HIDDEN),
            (w["hidden_weight"] @ h).reshape(-1, HIDDEN),
        )
        b = w["bias"].reshape(-1, HIDDEN)
        a = wx + uh + b
        if name == "rnn_tanh":
            h = np.tanh(a[0])
        elif name == "rnn_relu":
            h = np.where(a[0].real > 0, a[0], 0)
        elif name == "gru":
            candidate = np.tanh(wx[2] + b[2] + sigmoid(a[0]) * (uh[2] + w["candidate_bias"]))
            h = (1 - sigmoid(a[1])) * candidate + sigmoid(a[1]) * h
        else:
            if name == "milstm":
                alpha, beta_i, beta_h = (w[k].reshape(4, -1) for k in ("alpha", "beta_i", "beta_h"))
                a = alpha * wx * uh + beta_i * wx + beta_h * uh + b
            c = sigmoid(a[1]) * c + sigmoid(a[0]) * np.tanh(a[2])
            h = sigmoid(a[3]) * np.tanh(c)
        outputs.append(h)
    return np.array(outputs)


def complex_step_gradient(f, x):
    steps = 1e-30j * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([f(x + step).imag / 1e-30 for step in steps], x.shape)


@pytest.mark.parametrize("name", CELLS)
def test_values_and_gradients_match_the_papers(x64, name):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: CELLS[name](key, 2, HIDDEN), jax.random.key(0))
    cell = jax.tree.map(lambda leaf: rng.normal(0, 0.7, leaf.shape), shapes)
    inputs, weights = rng.normal(size=(6, 2)), rng.normal(size=(6, HIDDEN))

    def loss(cell, inputs):
        outputs = cell.run(cell.initial_state(inputs[0]), inputs)[1]
        return (weights * outputs).sum(), outputs

    (by_cell, by_inputs), outputs = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(cell, inputs)
    values = vars(cell) | {"inputs": inputs}
    np.testing.assert_allclose(outputs, reference(name, values, inputs), atol=1e-13)
    for field, got in (vars(by_cell) | {"inputs": by_inputs}).items():

        def true_loss(value, field=field):
            changed = values | {field: value}
            return (weights * reference(name, changed, changed["inputs"])).sum()

        true = complex_step_gradient(true_loss, values[field])
        np.testing.assert_allclose(got, true, atol=1e-12, err_msg=field)
