"""Constraints on points of hyperbolic space."""

__all__: list[str] = []
