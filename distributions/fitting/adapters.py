"""What `fit` accepts as a model and as a loss, in the one form that the rest of it trains."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bijectors import Bijector, constraints, static
from bijectors.arrays import Shape
from bijectors.core.foreign import Skeleton, partition
from bijectors.core.module import unchecked
from bijectors.parameters import free_paths
from distributions.fitting.objective import RowLoss, own_loss
from distributions.trainable import Adapter, Trainable


class AnyModel(Trainable):
    """Any pytree, of which nothing is known but the user's loss."""

    parts: Any
    skeleton: Skeleton = static()
    conditional: bool = static()

    batch_shape = event_shape = ()
    condition_shape, support = None, constraints.real

    @property
    def tree(self) -> Any:
        """The user's model."""
        return self.skeleton.fill(self.parts)

    @property
    def _is_network(self) -> bool:  # type: ignore[override]
        return self.skeleton.holds_network

    @property
    def _fit_by_likelihood(self) -> bool:
        return False

    def _fit_row_shapes(self, shape: Shape) -> tuple[Shape, Any]:
        return shape[1:], ... if self.conditional else None


@dataclass(frozen=True, eq=False)
class _UserLoss:
    """A new one is compiled for each fit, as what the function closes over may have changed."""

    function: Callable[..., Any]

    def __call__(self, model: Any, data: Array, condition: Array | None, key: Array) -> Array:
        tree = model.tree if isinstance(model, AnyModel) else model
        losses = jnp.asarray(self.function(tree, data, condition, key))
        if model._fit_by_step and losses.shape == data.shape[:2]:
            return losses
        if losses.shape != data.shape[:1] or model._fit_by_step:
            each = "step of each series" if model._fit_by_step else "row"
            raise ValueError(
                f"fit: loss must return one value for each {each}, but for data of shape "
                f"{data.shape} it returned shape {losses.shape}. fit takes the weighted mean."
            )
        return losses


class Adapted(NamedTuple):
    """A call of `fit` as a call on a `Trainable`.

    Attributes:
        model: What to train.
        data: What to train it on.
        loss: Its loss.
        names: For each of its free parameters, the path in the user's model.
        restore: Takes it, once trained, to the user's kind of model.
    """

    model: Trainable
    data: Any
    loss: RowLoss
    names: dict[str, str]
    restore: Callable[[Any], Any]


def adapt(model: Any, data: Any, condition: Any, loss: Any, freeze: Iterable[str]) -> Adapted:
    """Check that `model` can be fitted with this `loss`, and find its free parameters."""
    if isinstance(model, type):
        raise TypeError(f"fit: pass a model such as {model.__name__}(), not the class itself.")
    restore: Callable[[Any], Any]
    if isinstance(model, Trainable):
        trained, restore = model, lambda fitted: fitted
    elif isinstance(model, Adapter) and loss is None:
        trained, data, restore = model._fit_distribution(), model._fit_data(data), model._fit_result
    elif loss is not None:
        parts, skeleton = partition(model)
        parts = jax.tree.map(lambda x: jnp.asarray(x) if type(x) is float else x, parts)
        fields = {"parts": parts, "skeleton": skeleton, "conditional": condition is not None}
        model, trained = parts, unchecked(AnyModel, fields)
        restore = AnyModel.tree.fget  # type: ignore[attr-defined]
    else:
        advice = (
            "To fit a bijector, wrap it in Transformed(base, bijector)."
            if isinstance(model, Bijector)
            else "To fit any other pytree, pass loss=."
        )
        raise TypeError(
            f"fit(key, model, data): model must be a Distribution, got {type(model).__name__}. "
            + advice
        )
    free = free_paths(model, freeze)
    if not free:
        raise ValueError(
            f"fit: this {type(restore(trained)).__name__} has no free parameters to fit."
        )
    pairs = zip(free_paths(trained), free_paths(model), strict=True)
    names = {path: name for path, name in pairs if name in free}
    return Adapted(trained, data, own_loss if loss is None else _UserLoss(loss), names, restore)
