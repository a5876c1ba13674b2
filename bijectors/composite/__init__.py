"""Bijectors built from other bijectors, or from a function."""

from bijectors.composite.blockwise import Blockwise
from bijectors.composite.function import Lambda
from bijectors.composite.inverse import Inverse
from bijectors.composite.scan import Scan
from bijectors.composite.sequential import Sequential

__all__ = ["Blockwise", "Inverse", "Lambda", "Scan", "Sequential"]
