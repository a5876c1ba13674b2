"""Linear maps: rearrangements and invertible matrices."""

from bijectors.linear.bases import DCT, Cumsum, Haar
from bijectors.linear.low_rank import LowRankLinear
from bijectors.linear.matrices import Householder, LULinear, TriangularLinear
from bijectors.linear.rearrange import Permute, Reshape, Reverse

__all__ = [
    "DCT",
    "Cumsum",
    "Haar",
    "Householder",
    "LULinear",
    "LowRankLinear",
    "Permute",
    "Reshape",
    "Reverse",
    "TriangularLinear",
]
