"""Exports of the new layers, until they are listed in `__init__.py`."""

__all__: list[str] = []
