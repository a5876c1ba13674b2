"""Invertible maps for JAX that are right over the whole float range."""

from bijectors import constraints, math, testing
from bijectors.composite import Blockwise, Inverse, Lambda, Sequential
from bijectors.constrained import CorrCholesky, LowerCholesky, Ordered, StickBreaking
from bijectors.core import Bijector, Module, param, static
from bijectors.elementwise import (
    ELU,
    SELU,
    Affine,
    Asinh,
    BoxCox,
    Exp,
    Identity,
    LambertW,
    LeakyReLU,
    NormalCDF,
    Power,
    Sigmoid,
    Sinh,
    SinhArcsinh,
    Softplus,
    Tanh,
    YeoJohnson,
)
from bijectors.hyperbolic import LorentzExpMap, LorentzToPoincare
from bijectors.linear import Householder, LULinear, Permute, Reshape, Reverse, TriangularLinear
from bijectors.neural import Coupling, MaskedAutoregressive, RationalQuadraticSpline, Scan
from bijectors.parameters import unconstrain
from bijectors.recurrent import Recurrent
from bijectors.supports import biject_to

__all__ = [
    "ELU",
    "SELU",
    "Affine",
    "Asinh",
    "Bijector",
    "Blockwise",
    "BoxCox",
    "CorrCholesky",
    "Coupling",
    "Exp",
    "Householder",
    "Identity",
    "Inverse",
    "LULinear",
    "Lambda",
    "LambertW",
    "LeakyReLU",
    "LorentzExpMap",
    "LorentzToPoincare",
    "LowerCholesky",
    "MaskedAutoregressive",
    "Module",
    "NormalCDF",
    "Ordered",
    "Permute",
    "Power",
    "RationalQuadraticSpline",
    "Recurrent",
    "Reshape",
    "Reverse",
    "Scan",
    "Sequential",
    "Sigmoid",
    "Sinh",
    "SinhArcsinh",
    "Softplus",
    "StickBreaking",
    "Tanh",
    "TriangularLinear",
    "YeoJohnson",
    "biject_to",
    "constraints",
    "math",
    "param",
    "static",
    "testing",
    "unconstrain",
]
