"""Distributions and normalizing flows for JAX, with fitting and saving."""

# ruff: noqa
import importlib as _importlib
from types import ModuleType as _ModuleType
from distributions.distribution import Distribution
from distributions import families as _families
from distributions.families import *
from distributions import composite as _composite
from distributions.composite import *
from distributions import divergence as _divergence
from distributions.divergence import *
from distributions import flows as _flows
from distributions.flows import *
from distributions import regression as _regression
from distributions.regression import *
from distributions import fitting as _fitting
from distributions.fitting import *
from distributions import variational as _variational
from distributions.variational import *
from distributions import table as _table
from distributions.table import *
from distributions import saving as _saving
from distributions.saving import *

__all__ = ["Distribution", "plot", "testing"]
__all__ += _families.__all__
__all__ += _composite.__all__
__all__ += _divergence.__all__
__all__ += _flows.__all__
__all__ += _regression.__all__
__all__ += _fitting.__all__
__all__ += _variational.__all__
__all__ += _table.__all__
__all__ += _saving.__all__
from distributions import plot, testing


def __getattr__(name: str) -> _ModuleType:
    if name in ("numpyro", "sklearn"):  # They import extras, so they wait until they are used.
        return _importlib.import_module(f"distributions.{name}")
    raise AttributeError(f"module 'distributions' has no attribute {name!r}")
