"""The base classes, for use inside the library."""

from bijectors.core.bijector import Bijector, Call, Composite, Mapped
from bijectors.core.fields import Indices, Param, param, static
from bijectors.core.module import Module, require

__all__ = [
    "Bijector",
    "Call",
    "Composite",
    "Indices",
    "Mapped",
    "Module",
    "Param",
    "param",
    "require",
    "static",
]
