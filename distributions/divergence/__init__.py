"""How far one distribution is from another."""

from distributions.divergence.kl import kl_divergence

__all__ = ["kl_divergence"]
