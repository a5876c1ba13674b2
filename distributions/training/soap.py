"""SOAP (Vyas et al., 2024) with damping: Adam in the eigenbasis of a weight matrix's gradients.

A layer's inputs are correlated, and so are its errors. Adam scales each weight alone, and so
crawls along all but the strongest directions. SOAP learns the faint ones as fast, which on few rows
means learning their noise. So the faint ones are damped, and the weights have a prior.

A step only rotates by the present bases. The host renews them between rounds, which keeps the
eigendecompositions out of the compiled program.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bijectors.arrays import Shape
from distributions.schedule import Adam, Soap
from distributions.training.devices import Devices, to_host
from distributions.training.packing import Packing

_STEPS_PER_BASIS = 100
_LONGEST_ROTATED = 256  # A longer side would cost more to rotate than its gradient does.
_MEMORY = 0.99
_USUAL_INPUTS = 64


class _Side(NamedTuple):
    """The rows or the columns of a stack of matrices."""

    basis: Any
    covariance: Any  # Of the gradients, as a fading sum.


class _State(NamedTuple):
    moments: optax.ScaleByAdamState  # In the bases.
    sides: dict[str, dict[str, _Side]]  # By the path of each matrix.
    settings: Soap  # Of arrays, so that fits of any number of rows share a program.


def matrices(packing: Packing) -> dict[str, Shape]:
    """The paths and shapes of the weight matrices among packed raw parameters."""
    if packing.structure is None:
        return {}
    shapes = jax.tree.unflatten(packing.structure, packing.shapes)
    return {p: shape for p, shape in shapes.items() if p.endswith(".weight") and len(shape) > 1}


@cache
def soap(usual: Adam, packing: Packing) -> optax.GradientTransformation:
    """The optimiser of a packed vector, which is Adam for all but its `matrices`."""
    adam, clip = optax.scale_by_adam(b2=_MEMORY), optax.clip_by_global_norm(usual.clip)

    def init(vector: Array) -> _State:
        sides = {path: _unturned(shape, vector.dtype) for path, shape in matrices(packing).items()}
        return _State(adam.init(vector), sides, Soap(*jnp.zeros(2, vector.dtype)))

    def update(vector: Any, state: _State, params: Any) -> tuple[Array, _State]:
        gradients = packing.unpack(clip.update(vector, optax.EmptyState())[0])
        weights, (damping, shrinkage) = packing.unpack(params), state.settings
        gradients |= {path: gradients[path] + shrinkage * weights[path] for path in state.sides}
        bases = {p: {k: side.basis for k, side in two.items()} for p, two in state.sides.items()}
        rotated = gradients | {path: _into(bases[path], gradients[path]) for path in bases}
        step, moments = adam.update(packing.pack(rotated), state.moments)
        steps, squares = packing.unpack(step), packing.unpack(moments.nu)
        for path, both in bases.items():
            damped = steps[path] * _gain(squares[path], damping)
            steps[path] = _into({name: basis.mT for name, basis in both.items()}, damped)
        sides = {path: _observed(both, gradients[path]) for path, both in state.sides.items()}
        step = -usual.learning_rate * (packing.pack(steps) + usual.weight_decay * params)
        return step, _State(moments, sides, state.settings)

    return optax.GradientTransformation(init, update)


def is_due(step: int, count: int) -> bool:
    """Whether to renew the bases after a round of `count` steps that ended at `step`."""
    return step == count or step % _STEPS_PER_BASIS < count


def renewed(state: _State, packing: Packing, devices: Devices) -> _State:
    """The state in the eigenbases of its covariances."""
    moments, sides, settings = to_host(state)
    means, squares = packing.unpack(moments.mu), packing.unpack(moments.nu)
    for path, both in sides.items():
        turns = {}
        for name, (old, covariance) in both.items():
            # Where eigenvalues tie, another process's LAPACK could choose other vectors.
            new = devices.gather(np.linalg.eigh(covariance)[1])[0]
            turns[name], both[name] = old.mT @ new, _Side(new, covariance)
        means[path] = _into(turns, means[path])
        squares[path] = _into({name: turn**2 for name, turn in turns.items()}, squares[path])
    moments = moments._replace(mu=packing.pack(means), nu=packing.pack(squares))
    return devices.replicate(_State(moments, sides, settings))


def _unturned(shape: Shape, dtype: Any) -> dict[str, _Side]:
    def side(length: int) -> _Side:
        shaped = (*shape[:-2], length, length)
        return _Side(
            jnp.broadcast_to(jnp.eye(length, dtype=dtype), shaped), jnp.zeros(shaped, dtype)
        )

    lengths = {"rows": shape[-2], "columns": shape[-1]}
    return {name: side(n) for name, n in lengths.items() if 1 < n <= _LONGEST_ROTATED}


def _into(bases: dict[str, Any], matrix: Any) -> Any:
    matrix = bases["rows"].mT @ matrix if "rows" in bases else matrix
    return matrix @ bases["columns"] if "columns" in bases else matrix


def _observed(sides: dict[str, _Side], gradient: Array) -> dict[str, _Side]:
    def with_more(side: _Side, vectors: Array) -> _Side:
        return side._replace(covariance=_MEMORY * side.covariance + vectors @ vectors.mT)

    return {
        k: with_more(side, gradient if k == "rows" else gradient.mT) for k, side in sides.items()
    }


def _gain(squares: Array, damping: Array) -> Array:
    """What Adam's step is multiplied by. The strong directions gain what the faint ones lose."""
    floor = damping * squares.mean((-2, -1), keepdims=True) + jnp.finfo(squares.dtype).tiny
    # A step moves a unit by the sum over its inputs, so a wide layer takes shorter ones.
    reach = 2 * min(1.0, _USUAL_INPUTS / squares.shape[-1])
    return reach * jnp.sqrt((1 + 10 * damping) * squares / (squares + floor))
