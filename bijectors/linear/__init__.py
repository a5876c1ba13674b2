"""Linear maps: rearrangements and invertible matrices."""

from bijectors.linear.matrices import Householder, LULinear, TriangularLinear
from bijectors.linear.rearrange import Permute, Reshape, Reverse

__all__ = ["Householder", "LULinear", "Permute", "Reshape", "Reverse", "TriangularLinear"]
