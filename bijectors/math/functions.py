"""Elementary functions with stable derivative rules."""

__all__: list[str] = []
