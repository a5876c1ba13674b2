"""Formulas for the Kullback-Leibler divergence, written so that their terms do not cancel."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from bijectors.arrays import last_axes
from bijectors.core.module import unchecked
from bijectors.math import gamma
from bijectors.math.elementary import expm1
from distributions.composite import Independent, Transformed
from distributions.distribution import Distribution
from distributions.families.beta import Beta
from distributions.families.cauchy import Cauchy
from distributions.families.dirichlet import Dirichlet
from distributions.families.exponential import Exponential
from distributions.families.gamma import Gamma
from distributions.families.gumbel import Gumbel
from distributions.families.laplace import Laplace
from distributions.families.log_normal import LogNormal
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.families.normal import Normal, StandardNormal
from distributions.families.uniform import Uniform
from distributions.families.von_mises import VonMises
from distributions.families.weibull import Weibull


def closed_form(p: Distribution, q: Distribution) -> Array | None:
    """`KL(p ‖ q)`, or None. A subclass may have another density, so it gets no formula."""
    if p.condition_shape is not None or q.condition_shape is not None:
        return None
    p, q = _canonical(p), _canonical(q)
    if MultivariateNormal in (type(p), type(q)):
        p, q = _dense(p), _dense(q)
    formula = _FORMULAS.get((type(p), type(q)))
    return None if formula is None else formula(p, q)


def _canonical(d: Any) -> Distribution:
    """A special case as a member of its wider family."""
    if type(d) is StandardNormal:
        zeros = jnp.zeros(d.event_shape)
        normal = unchecked(Normal, {"loc": zeros, "scale": zeros + 1})
        fields = {"base": normal, "ndims": zeros.ndim}
        return unchecked(Independent, fields) if zeros.ndim else normal
    if type(d) is Exponential:
        return unchecked(Gamma, {"concentration": jnp.ones_like(d.rate), "rate": d.rate})
    return d._pair if type(d) is Beta else d


def _dense(d: Any) -> Distribution:
    """Independent normals as a `MultivariateNormal`."""
    if type(d) is not Independent or type(d.base) is not Normal:
        return d
    loc, scale = jnp.broadcast_arrays(d.base.loc, d.base.scale)
    scale_tril = scale[..., None] * np.eye(loc.shape[-1], dtype=loc.dtype)
    return unchecked(MultivariateNormal, {"loc": loc, "scale_tril": scale_tril})


def _log_ratio(a: Array, b: Array) -> Array:
    return gamma.log_ratio(a - b, b, jnp.log(a))


def _normals(p: Any, q: Any) -> Array:
    shift = (p.loc - q.loc) / q.scale
    return (shift**2 + gamma.exp_excess(2 * _log_ratio(p.scale, q.scale))) / 2


def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Array:
    n = p.event_shape[0]
    shape = (*jnp.broadcast_shapes(p.batch_shape, q.batch_shape), n)
    own, other = (jnp.broadcast_to(jnp.tril(d.scale_tril), (*shape, n)) for d in (p, q))
    shift = jnp.broadcast_to(p.loc - q.loc, shape)[..., None]
    solved = solve_triangular(other, jnp.concatenate([shift, own], -1), lower=True)
    diagonal = _log_ratio(*(jnp.diagonal(m, axis1=-2, axis2=-1) for m in (own, other)))
    return ((jnp.tril(solved) ** 2).sum((-2, -1)) + gamma.exp_excess(2 * diagonal).sum(-1)) / 2


def _gammas(p: Gamma, q: Gamma) -> Array:
    # The log-ratio at p's mean, and what the mean of log x falls short of the log of the mean.
    a, b = p.concentration, q.concentration
    t = _log_ratio(a, b) + _log_ratio(q.rate, p.rate)
    peaks = gamma.log_peak(a) - gamma.log_peak(b)
    return peaks + b * gamma.exp_excess(t) + (b - a) * gamma.digamma_gap(a)


def _dirichlets(p: Dirichlet, q: Dirichlet) -> Array:
    a, b = p.concentration, q.concentration
    shortfall = gamma.digamma_gap(a) - gamma.digamma_gap(p._total)
    t = _log_ratio(p._mean(), q._mean())
    each = gamma.log_peak(a) - gamma.log_peak(b) + b * gamma.exp_excess(t) + (b - a) * shortfall
    return each.sum(-1) - (gamma.log_peak(p._total) - gamma.log_peak(q._total))[..., 0]


def _laplaces(p: Laplace, q: Laplace) -> Array:
    t, distance = _log_ratio(p.scale, q.scale), jnp.abs(p.loc - q.loc) / p.scale
    return gamma.exp_excess(t) + p.scale / q.scale * gamma.exp_excess(-distance)


def _cauchys(p: Cauchy, q: Cauchy) -> Array:
    unit = 2 * jnp.sqrt(p.scale) * jnp.sqrt(q.scale)
    return jnp.log1p(((p.scale - q.scale) / unit) ** 2 + ((p.loc - q.loc) / unit) ** 2)


def _extremes(shift: Array, ratio: Array) -> Array:
    """For two Gumbels, given p's location and scale in q's units."""
    moment = expm1(gamma.log_factorial(ratio) - shift)
    return moment + shift + np.euler_gamma * (ratio - 1) - jnp.log(ratio)


def _weibulls(p: Weibull, q: Weibull) -> Array:
    k = q.concentration
    return _extremes(k * _log_ratio(q.scale, p.scale), k / p.concentration)


def _uniforms(p: Uniform, q: Uniform) -> Array:
    return jnp.where((q.low <= p.low) & (p.high <= q.high), q._entropy() - p._entropy(), math.inf)


def _von_mises(p: VonMises, q: VonMises) -> Array:
    turned = 2 * jnp.sin((p.loc - q.loc) / 2) ** 2
    drop = q.concentration * (p._spread() + turned * (1 - p._spread()))
    return drop - q._log_prob(q.loc, None) - p._entropy()


def _independents(p: Independent, q: Independent) -> Array | None:
    each = closed_form(p.base, q.base) if p.ndims == q.ndims else None
    if each is None:
        return None
    shape = jnp.broadcast_shapes(p.base.batch_shape, q.base.batch_shape)
    return jnp.broadcast_to(each, shape).sum(last_axes(p.ndims))


def _transformeds(p: Transformed, q: Transformed) -> Array | None:
    """One map applied to both changes nothing. Only without parameters is it known to be one."""
    structure: Any = jax.tree.structure(p.bijector)
    same = not structure.num_leaves and structure == jax.tree.structure(q.bijector)
    return closed_form(p._source, q._source) if same else None


_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Array | None]] = {
    (Normal, Normal): _normals,
    (LogNormal, LogNormal): _normals,
    (MultivariateNormal, MultivariateNormal): _multivariate_normals,
    (Gamma, Gamma): _gammas,
    (Dirichlet, Dirichlet): _dirichlets,
    (Laplace, Laplace): _laplaces,
    (Cauchy, Cauchy): _cauchys,
    (Gumbel, Gumbel): lambda p, q: _extremes((p.loc - q.loc) / q.scale, p.scale / q.scale),
    (Weibull, Weibull): _weibulls,
    (Uniform, Uniform): _uniforms,
    (VonMises, VonMises): _von_mises,
    (Independent, Independent): _independents,
    (Transformed, Transformed): _transformeds,
}
