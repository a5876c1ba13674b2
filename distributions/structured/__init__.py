"""Distributions over dicts of named, constrained arrays."""

from distributions.structured.layout import Layout
from distributions.structured.structured import Structured

__all__ = ["Layout", "Structured"]
