"""Invertible maps for JAX that are right over the whole float range."""
# ruff: noqa: F401, F403

from bijectors import constraints, math, testing
from bijectors.composite import *
from bijectors.constrained import *
from bijectors.core import Bijector, Module, param, static
from bijectors.elementwise import *
from bijectors.hyperbolic import *
from bijectors.linear import *
from bijectors.neural import *
from bijectors.parameters import unconstrain
from bijectors.recurrent import *
from bijectors.supports import biject_to
