"""Checks for distributions of your own."""

__all__: list[str] = []
