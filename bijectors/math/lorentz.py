"""Maps between the hyperboloid and its tangent spaces."""

__all__: list[str] = []
