"""Bijectors that act on each number alone."""

from bijectors.elementwise.affine import Affine, Identity
from bijectors.elementwise.exponential import Exp, Sigmoid, Softplus
from bijectors.elementwise.gaussian import LambertW, NormalCDF
from bijectors.elementwise.hyperbolic import Asinh, Sinh, SinhArcsinh, Tanh
from bijectors.elementwise.powers import BoxCox, Power, YeoJohnson
from bijectors.elementwise.rectifiers import ELU, SELU, LeakyReLU
from bijectors.elementwise.soft_clip import SoftClip

__all__ = [
    "ELU",
    "SELU",
    "Affine",
    "Asinh",
    "BoxCox",
    "Exp",
    "Identity",
    "LambertW",
    "LeakyReLU",
    "NormalCDF",
    "Power",
    "Sigmoid",
    "Sinh",
    "SinhArcsinh",
    "SoftClip",
    "Softplus",
    "Tanh",
    "YeoJohnson",
]
