"""Checks for distributions of your own."""

from distributions.testing.check import check_distribution

__all__ = ["check_distribution"]
