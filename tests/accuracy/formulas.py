"""Textbook formulas of the elementwise maps, for evaluation in mpmath with hundreds of digits.

Each map gives its value and the log of its slope. `measure.truth` checks the second against the
derivative of the first, and `test_harness` checks that each pair are inverses.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mpmath import mp

import bijectors as bj
from tests.accuracy import jets
from tests.accuracy.jets import asinh, constant, cosh, exp, log, sinh

REAL, POSITIVE, UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)


class Family(NamedTuple):
    build: Callable  # From parameters to our bijector.
    forward: Callable
    inverse: Callable
    fixed: tuple = ((),)  # Parameter sets that are always checked.
    draw: Callable = lambda rng: ()
    domain: Callable = lambda *parameters: REAL
    codomain: Callable = lambda *parameters: REAL
    allowance: int = 1


def _multiplier(t, rescale):
    return 2 / sinh(t * mp.asinh(2)) if rescale else 1


def sinh_arcsinh(rescale, x, s, t):
    m, u = _multiplier(t, rescale), (asinh(x) + s) * t
    return m * sinh(u), log(m * t * cosh(u)) - log(1 + x * x) / 2


def inverse_sinh_arcsinh(rescale, y, s, t):
    m = _multiplier(t, rescale)
    v = asinh(y / m) / t - s
    return sinh(v), log(cosh(v) / t) - log(m * m + y * y) / 2


def _sinh(x):
    return sinh(x), log(cosh(x))


def _asinh(x):
    return asinh(x), -log(1 + x * x) / 2


def sigmoid(x, low=0, high=1):
    up, down = 1 / (1 + exp(-x)), 1 / (1 + exp(x))
    return low * down + high * up, log((high - low) * up * down)


def logit(y, low=0, high=1):
    return log((y - low) / (high - y)), log(1 / (y - low) + 1 / (high - y))


def soft_clip(x, low, high):
    if high < x.value:  # The mirror image, in which two huge terms do not cancel.
        y, log_slope = soft_clip(-x, -high, -low)
        return -y, log_slope
    a, b = exp(x - low), exp(x - high)
    if x.value - 100 > low.value:  # Here `a` is huge, and its terms would cancel.
        return x + log(1 + 1 / a) - log(1 + b), log(1 / (1 + 1 / a) - b / (1 + b))
    return low + log(1 + a) - log(1 + b), log((a - b) / ((1 + a) * (1 + b)))


def inverse_soft_clip(y, low, high):
    a, b = exp(low - y), exp(y - high)
    return y + log((1 - a) / (1 - b)), log(1 + a / (1 - a) + b / (1 - b))


def selu(x, alpha, scale=1):
    if x < 0:
        return scale * alpha * (exp(x) - 1), log(scale * alpha) + x
    return scale * x, log(constant(1, x) * scale)


def inverse_selu(y, alpha, scale=1):
    if y < 0:
        return log(1 + y / (scale * alpha)), -log(scale * alpha + y)
    return y / scale, -log(constant(1, y) * scale)


def linear(x, slope):
    return slope * x, log(abs(slope))


def power(x, p):
    return exp(p * log(x)), log(abs(p)) + (p - 1) * log(x)


def box_cox(x, p):
    z = p * log(x)
    if p.value == 0:  # The limit, to third order in p.
        return log(x) * (1 + z / 2 + z * z / 6 + z * z * z / 24), z - log(x)
    return (exp(z) - 1) / p, z - log(x)


def inverse_box_cox(y, p):
    w = p * y
    log_x = y * (1 - w / 2 + w * w / 3 - w * w * w / 4) if p.value == 0 else log(1 + w) / p
    return exp(log_x), (1 - p) * log_x


def yeo_johnson(x, p):
    y, log_slope = box_cox(1 + abs(x), 2 - p if x < 0 else p)
    return -y if x < 0 else y, log_slope


def inverse_yeo_johnson(y, p):
    base, log_slope = inverse_box_cox(abs(y), 2 - p if y < 0 else p)
    return 1 - base if y < 0 else base - 1, log_slope


def inverse_lambert(y, d):
    w = jets.lambert_w(d * y * y)
    return y * exp(-w / 2), -w / 2 - log(1 + w)


def _log_normal_density(x):
    return -x * x / 2 - mp.log(2 * mp.pi) / 2


def probit(p):
    x = jets.normal_quantile(p)
    return x, -_log_normal_density(x)


def _magnitude(rng, decades=1):
    return 10 ** rng.uniform(-decades, decades)


def _signed(rng, decades=1):
    return rng.choice([-1, 1]) * _magnitude(rng, decades)


def _bounds(rng):
    low = rng.choice([0, _signed(rng, 2)])
    return low, low + _magnitude(rng, 2)


def _sinh_arcsinh_family(rescale):
    return Family(
        partial(bj.SinhArcsinh, rescale=rescale),
        partial(sinh_arcsinh, rescale),
        partial(inverse_sinh_arcsinh, rescale),
        ((0, 1), (0, 0.1), (0, 2), (-5, 10), (0, 0.5), (0, 10), (5, 0.1), (5, 0.96)),
        lambda rng: (rng.uniform(-5, 5), _magnitude(rng)),
    )


FAMILIES = {
    "SinhArcsinh": _sinh_arcsinh_family(False),
    "SinhArcsinh, rescaled": _sinh_arcsinh_family(True),
    "Sinh": Family(bj.Sinh, _sinh, _asinh),
    "Asinh": Family(bj.Asinh, _asinh, _sinh),
    "Tanh": Family(
        bj.Tanh,
        lambda x: (sinh(x) / cosh(x), -2 * log(cosh(x))),
        lambda y: (log((1 + y) / (1 - y)) / 2, -log(1 - y * y)),
        codomain=lambda: (-1.0, 1.0),
    ),
    "ELU": Family(
        bj.ELU,
        selu,
        inverse_selu,
        ((1,), (50,)),
        lambda rng: (_magnitude(rng, 2),),
        codomain=lambda alpha: (-alpha, math.inf),
    ),
    "SELU": Family(
        bj.SELU,
        selu,
        inverse_selu,
        ((1.6732632423543772, 1.0507009873554805), (1, 1)),
        lambda rng: (_magnitude(rng), _magnitude(rng)),
        codomain=lambda alpha, scale: (-alpha * scale, math.inf),
    ),
    "Identity": Family(bj.Identity, *[lambda x: (x, constant(0, x))] * 2),
    "Affine": Family(
        bj.Affine,
        lambda x, shift, scale: (shift + scale * x, log(abs(scale))),
        lambda y, shift, scale: ((y - shift) / scale, -log(abs(scale))),
        ((0, 1), (0, 1e-25)),
        lambda rng: (_signed(rng, 6), _signed(rng, 6)),
    ),
    "Exp": Family(
        bj.Exp, lambda x: (exp(x), x), lambda y: (log(y), -log(y)), codomain=lambda: POSITIVE
    ),
    "Softplus": Family(
        bj.Softplus,
        lambda x: (log(1 + exp(x)), -log(1 + exp(-x))),
        lambda y: (log(exp(y) - 1), -log(1 - exp(-y))),
        codomain=lambda: POSITIVE,
    ),
    "Sigmoid": Family(bj.Sigmoid, sigmoid, logit, codomain=lambda: UNIT),
    "Sigmoid, with bounds": Family(
        bj.Sigmoid,
        sigmoid,
        logit,
        ((-1, 1), (0, 100), (-1, 0), (-1e10, 1e10)),
        _bounds,
        codomain=lambda low, high: (low, high),
    ),
    "SoftClip": Family(
        bj.SoftClip,
        soft_clip,
        inverse_soft_clip,
        ((-1, 1), (0, 100), (-1, 0), (-1e-6, 1e-6), (-50, 50), (-1e4, 1e4)),
        _bounds,
        codomain=lambda low, high: (low, high),
    ),
    "LeakyReLU": Family(
        bj.LeakyReLU,
        lambda x, slope: linear(x, slope if x < 0 else constant(1, x)),
        lambda y, slope: linear(y, 1 / slope if y < 0 else constant(1, y)),
        ((0.01,),),
        lambda rng: (_magnitude(rng, 2),),
    ),
    "Power": Family(
        bj.Power,
        power,
        lambda y, p: power(y, 1 / p),
        ((1,), (2,), (-1,), (0.5,), (1.02,)),
        lambda rng: (_signed(rng),),
        lambda p: POSITIVE,
        lambda p: POSITIVE,
        allowance=8,
    ),
    "BoxCox": Family(
        bj.BoxCox,
        box_cox,
        inverse_box_cox,
        ((0,), (1,), (2,), (1e-6,), (-1,), (0.1,)),
        lambda rng: (_signed(rng),),
        lambda p: POSITIVE,
        lambda p: (-1 / p if p > 0 else -math.inf, -1 / p if p < 0 else math.inf),
        allowance=8,
    ),
    "YeoJohnson": Family(
        bj.YeoJohnson,
        yeo_johnson,
        inverse_yeo_johnson,
        ((0,), (1,), (2,), (1e-3,), (1.999,), (0.5,)),
        lambda rng: (rng.uniform(0, 2),),
        allowance=8,
    ),
    "LambertW": Family(
        bj.LambertW,
        lambda x, d: (x * exp(d * x * x / 2), d * x * x / 2 + log(1 + d * x * x)),
        inverse_lambert,
        ((0,), (1,), (1e-6,)),
        lambda rng: (_magnitude(rng),),
        allowance=8,
    ),
    "NormalCDF": Family(
        bj.NormalCDF,
        lambda x: (jets.normal_cdf(x), _log_normal_density(x)),
        probit,
        codomain=lambda: UNIT,
        allowance=8,
    ),
}

# Each scalar function, the family that it is part of, the direction, and which of the two results.
FUNCTIONS = {
    "sinh": ("Sinh", "forward", 0),
    "asinh": ("Sinh", "inverse", 0),
    "tanh": ("Tanh", "forward", 0),
    "atanh": ("Tanh", "inverse", 0),
    "log_cosh": ("Sinh", "forward", 1),
    "elu": ("ELU", "forward", 0),
    "selu": ("SELU", "forward", 0),
}
