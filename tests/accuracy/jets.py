"""Truncated Taylor series in several variables over mpmath: exact derivatives of a formula.

Finite differences would need a step that suits both 1e-300 and 1e300; these need none.
"""

import itertools
import math

from mpmath import mp


class Jet:
    """Coefficients keyed by sorted variable indices: `(0, 0, 1)` is the term in `x₀² x₁`."""

    def __init__(self, terms, order):
        self.terms, self.order = terms, order

    @property
    def value(self):
        return self.terms[()]

    def derivative(self, *indices):
        repeats = math.prod(math.factorial(indices.count(i)) for i in set(indices))
        return self.terms.get(tuple(sorted(indices)), mp.zero) * repeats

    def __add__(self, other):
        terms = dict(self.terms)
        for key, term in (other.terms if isinstance(other, Jet) else {(): other}).items():
            terms[key] = terms[key] + term if key in terms else term
        return Jet(terms, self.order)

    def __mul__(self, other):
        if not isinstance(other, Jet):
            return Jet({key: term * other for key, term in self.terms.items()}, self.order)
        pairs = {}
        for (i, a), (j, b) in itertools.product(self.terms.items(), other.terms.items()):
            if len(i) + len(j) <= self.order:
                pairs.setdefault(tuple(sorted(i + j)), []).append((a, b))
        return Jet({key: mp.fdot(factors) for key, factors in pairs.items()}, self.order)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * (reciprocal(other) if isinstance(other, Jet) else mp.one / other)

    def __rtruediv__(self, other):
        return reciprocal(self) * other

    def __lt__(self, other):
        return self.value < other

    def __abs__(self):
        return -self if self < 0 else self

    def through(self, *derivatives):
        """`f(self)`, given `f` and its first three derivatives at this jet's value."""
        step = Jet({key: term for key, term in self.terms.items() if key}, self.order)
        total = derivatives[self.order] / math.factorial(self.order)
        for k in reversed(range(self.order)):
            total = step * total + derivatives[k] / math.factorial(k)
        return total if isinstance(total, Jet) else Jet({(): total}, 0)


def variables(values, order):
    return [Jet({(): mp.mpf(value), (i,): mp.one}, order) for i, value in enumerate(values)]


def constant(value, like):
    return Jet({(): mp.mpf(value)}, like.order)


def reciprocal(x):
    r = 1 / x.value
    return x.through(r, -(r**2), 2 * r**3, -6 * r**4)


def _growing(function, v):
    """`function(v)`; mpmath is very slow at thousands of bits of `exp(1e300)`, which none need."""
    with mp.workprec(500 if abs(v) > 1e4 else mp.prec):
        return function(v)


def exp(x):
    return x.through(*[_growing(mp.exp, x.value)] * 4)


def log(x):
    r = 1 / x.value
    return x.through(mp.log(x.value), r, -(r**2), 2 * r**3)


def sinh(x):
    return x.through(*[_growing(mp.sinh, x.value), _growing(mp.cosh, x.value)] * 2)


def cosh(x):
    return x.through(*[_growing(mp.cosh, x.value), _growing(mp.sinh, x.value)] * 2)


def asinh(x):
    v = x.value
    r = 1 / mp.sqrt(1 + v * v)
    return x.through(mp.asinh(v), r, -v * r**3, (2 * v * v - 1) * r**5)


def lambert_w(x):
    w = mp.lambertw(x.value).real
    k = mp.exp(-w) / (1 + w)
    r = 1 / (1 + w)
    return x.through(w, k, -(k**2) * (w + 2) * r, k**3 * (2 * w * w + 8 * w + 9) * r**2)


def _ncdf(v):
    if abs(v) > 1e4:  # mpmath's erfc gives up on huge arguments; this tail is below 1e-10000000.
        return mp.mpf(v > 0)
    with mp.workprec(200):
        return mp.ncdf(v)


def normal_cdf(x):
    v, density = x.value, _growing(mp.npdf, x.value)
    return x.through(_ncdf(v), density, -v * density, (v * v - 1) * density)


def normal_quantile(p):
    tail = min(p.value, 1 - p.value)
    with mp.workprec(200):
        v = -mp.sqrt(-2 * mp.log(2 * tail))
        for _ in range(9):  # Newton's method on the concave log cdf.
            mass = mp.ncdf(v)
            v -= mp.log(mass / tail) * mass / mp.npdf(v)
    v = v if p.value < 0.5 else -v if p.value > 0.5 else mp.zero
    s = 1 / mp.npdf(v)
    return p.through(v, s, v * s**2, (1 + 2 * v * v) * s**3)
