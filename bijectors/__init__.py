"""Invertible maps for JAX that are right over the whole float range."""

# ruff: noqa
from bijectors import constraints, math, networks, testing
from bijectors.core import Bijector, Module, param, static
from bijectors.parameters import unconstrain
from bijectors.supports import biject_to
from bijectors import composite as _composite
from bijectors.composite import *
from bijectors import constrained as _constrained
from bijectors.constrained import *
from bijectors import elementwise as _elementwise
from bijectors.elementwise import *
from bijectors import hyperbolic as _hyperbolic
from bijectors.hyperbolic import *
from bijectors import linear as _linear
from bijectors.linear import *
from bijectors import neural as _neural
from bijectors.neural import *
from bijectors import recurrent as _recurrent
from bijectors.recurrent import *

__all__ = [
    "Bijector",
    "Module",
    "biject_to",
    "constraints",
    "math",
    "networks",
    "param",
    "static",
    "testing",
    "unconstrain",
]
__all__ += _composite.__all__
__all__ += _constrained.__all__
__all__ += _elementwise.__all__
__all__ += _hyperbolic.__all__
__all__ += _linear.__all__
__all__ += _neural.__all__
__all__ += _recurrent.__all__
