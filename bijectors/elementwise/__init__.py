"""Bijectors that act on each number alone."""

from bijectors.elementwise.basic import Affine, Exp, Identity, Sigmoid

__all__ = ["Affine", "Exp", "Identity", "Sigmoid"]
