"""Each family's log-density and the mass of its two tails, in mpmath."""

import itertools

from mpmath import mp


def _fraction(terms):
    """`a₁ / (b₁ + a₂ / (b₂ + ...))` for the pairs `(a, b)`."""
    (p0, q0), (p1, q1), last = (1, 0), (0, 1), 0
    for a, b in terms:
        (p0, q0), (p1, q1) = (p1, q1), (b * p1 + a * p0, b * q1 + a * q0)
        if q1 and abs(p1 / q1 - last) < 1e-35 * abs(last):
            return p1 / q1
        last = p1 / q1 if q1 else 0


def gamma(x, a, rate):
    z = rate * x
    log_height = a * mp.log(z) - z - mp.loggamma(a)
    if z < a + 5:
        below = mp.exp(log_height) * mp.hyp1f1(1, a + 1, z, maxterms=10**6) / a
        return log_height - mp.log(x), below, 1 - below
    terms = ((k * (a - k) if k else 1, z + 2 * k + 1 - a) for k in itertools.count())
    above = mp.exp(log_height) * _fraction(terms)
    return log_height - mp.log(x), 1 - above, above


def beta(x, a, b):
    log_height = a * mp.log(x) + b * mp.log1p(-x) - mp.log(mp.beta(a, b))

    def tail(x, a, b):  # DLMF 8.17.22
        def term(k):
            m = k // 2
            top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
            return (top * x / ((a + k - 1) * (a + k)) if k else 1), 1

        return mp.exp(log_height) / a * _fraction(map(term, itertools.count()))

    log_density = log_height - mp.log(x) - mp.log1p(-x)
    if x < (a + 1) / (a + b + 2):
        return log_density, (below := tail(x, a, b)), 1 - below
    return log_density, 1 - (above := tail(1 - x, b, a)), above


def _normal(z, slope):
    return mp.log(mp.npdf(z) * slope), mp.ncdf(z), mp.ncdf(-z)


def log_normal(x, loc, scale):
    return _normal((mp.log(x) - loc) / scale, 1 / (x * scale))


def johnson(x, loc, scale, skewness, tailweight):
    z = mp.asinh((x - loc) / scale) / tailweight - skewness
    return _normal(z, 1 / (tailweight * mp.hypot(scale, x - loc)))


def weibull(x, k, scale):
    t = (x / scale) ** k
    return mp.log(k * t / x) - t, -mp.expm1(-t), mp.exp(-t)


def gumbel(x, loc, scale):
    t = mp.exp((loc - x) / scale)
    return mp.log(t / scale) - t, mp.exp(-t), -mp.expm1(-t)


def _reduced(x, loc, scale, shape):
    z = (x - loc) / scale
    return mp.log1p(shape * z) / shape if shape else z


def extreme_value(x, loc, scale, shape):
    t = mp.exp(-_reduced(x, loc, scale, shape))
    return mp.log(t ** (1 + shape) / scale) - t, mp.exp(-t), -mp.expm1(-t)


def pareto(x, loc, scale, shape):
    y = _reduced(x, loc, scale, shape)
    return -(1 + shape) * y - mp.log(scale), -mp.expm1(-y), mp.exp(-y)


def cauchy(x, loc, scale):
    z = (x - loc) / scale
    return -mp.log(mp.pi * scale * (1 + z * z)), mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi


def von_mises(x, loc, kappa):
    def log_density(t):
        return kappa * mp.cos(t - loc) - log_total

    def mass(low, high):
        marks = sorted({low, high, min(max(loc, low), high)})
        top = max(map(log_density, marks))  # mpmath's tolerance is absolute.
        with mp.workdps(25):
            return mp.exp(top) * mp.quad(lambda t: mp.exp(log_density(t) - top), marks)

    log_total = mp.log(2 * mp.pi * mp.besseli(0, kappa))
    return log_density(x), mass(-mp.pi, x), mass(x, mp.pi)


def truncated_normal(x, low, high):
    def mass(a, b):
        return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)

    total = mass(low, high)
    return mp.log(mp.npdf(x) / total), mass(low, x) / total, mass(x, high) / total
