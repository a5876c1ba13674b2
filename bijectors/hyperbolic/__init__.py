"""Bijectors on hyperbolic space."""

from bijectors.hyperbolic.exp_map import LorentzExpMap
from bijectors.hyperbolic.poincare import LorentzToPoincare

__all__ = ["LorentzExpMap", "LorentzToPoincare"]
