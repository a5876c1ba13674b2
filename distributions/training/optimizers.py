"""A user's optimiser, checked before anything is compiled for it."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def as_optimizer(owner: str, optimizer: Any) -> optax.GradientTransformation:
    """An optax optimiser, or an object such as `optax.MultiSteps` that has its two methods."""
    if isinstance(optimizer, optax.GradientTransformation):
        return optimizer
    if isinstance(optimizer, optax.MultiSteps):
        return optimizer.gradient_transformation()
    methods = [getattr(optimizer, name, None) for name in ("init", "update")]
    if isinstance(optimizer, type) or not all(map(callable, methods)):
        raise TypeError(f"{owner}: optimizer must be like optax.adam(1e-3), got {optimizer!r}.")
    return optax.GradientTransformation(optimizer.init, optimizer.update)


def check_optimizer(owner: str, optimizer: optax.GradientTransformation, params: Any) -> None:
    """Raise unless one gradient of a batch's loss is all that the optimiser needs for a step."""

    def loss(params: Any) -> jax.Array:
        return sum((jnp.square(leaf).sum() for leaf in jax.tree.leaves(params)), jnp.zeros(()))

    def step(params: Any) -> Any:
        extras = {"value": loss(params), "grad": params, "value_fn": loss}
        update = optax.with_extra_args_support(optimizer).update
        return update(params, optimizer.init(params), params, **extras)[0]

    problem = f"{owner}: this optimizer cannot take a step from the gradient of a batch's loss"
    advice = (
        "Those that need each row's gradient or parameters of their own kind need your own loop."
    )
    try:
        updates = jax.eval_shape(step, params)
    except Exception as error:
        raise TypeError(f"{problem} ({type(error).__name__}: {error}). {advice}") from error
    if jax.tree.map(jnp.shape, updates) != jax.tree.map(jnp.shape, params):
        raise TypeError(f"{problem}: its updates have other shapes than the parameters. {advice}")
