"""Standard errors from the observed information."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bijectors import unconstrain
from bijectors.parameters import parameters
from distributions.data.rows import Rows
from distributions.distribution import Distribution
from distributions.fitting.objective import Build, Encoder, Raw, weighted_loss
from distributions.training.devices import to_host


def standard_errors(
    model: Distribution, free: tuple[str, ...], rows: Rows, encoder: Encoder
) -> dict[str, np.ndarray]:
    """`√diag(J H⁻¹ Jᵀ)`: `H` is the information for the raw parameters, `J` their Jacobian.

    At a maximum this is the inverse information for the natural parameters, and it also holds
    where those are tied together, as on a simplex. `model` is in standard units.
    """
    with jax.set_mesh(None):
        raw, build = unconstrain(model)
        raw, build = encoder.devices.replicate(({path: raw[path] for path in free}, build))
        resident, total = encoder.resident(rows)
        hessian, jacobians = to_host(_derivatives(raw, build, resident))

    # With a unit diagonal, a small eigenvalue means dependence between parameters, not units.
    information = total * np.nan_to_num(hessian.astype(np.float64), posinf=0, neginf=0)
    curved = np.diag(information) > 0
    sizes = np.sqrt(np.where(curved, np.diag(information), 1.0))
    inverse_sizes = curved / sizes
    eigenvalues, vectors = np.linalg.eigh(information * np.outer(inverse_sizes, inverse_sizes))
    determined = eigenvalues > 100 * np.finfo(encoder.dtype).eps

    errors = {}
    for path in free:
        loads = (jacobians[path] / sizes) @ vectors
        variance = (loads[..., determined] ** 2 / eigenvalues[determined]).sum(-1)
        loose = (loads[..., ~determined] ** 2).sum(-1) > 1e-4 * (loads**2).sum(-1)
        errors[path] = np.where(loose, np.nan, np.sqrt(variance)) * encoder.units.factor(path)
    if undetermined := [path for path, error in errors.items() if np.isnan(error).any()]:
        warnings.warn(
            f"standard_errors: the likelihood has no curvature that determines {undetermined}, so "
            "their errors are NaN. Freeze redundant parameters, and check that the fit converged.",
            stacklevel=3,
        )
    return errors


@jax.jit
def _derivatives(raw: Raw, build: Build, rows: Rows) -> tuple[Array, Raw]:
    point, unravel = ravel_pytree(raw)
    gradient = jax.grad(lambda x: weighted_loss(unravel(x), build, rows))

    def natural(x: Array) -> Raw:
        return {path: value for path, value, _ in parameters(build(unravel(x))) if path in raw}

    # One column at a time, so that memory stays that of a gradient.
    directions = jnp.eye(len(point), dtype=point.dtype)
    hessian = jax.lax.map(lambda v: jax.jvp(gradient, (point,), (v,))[1], directions)
    return hessian, jax.jacfwd(natural)(point)
