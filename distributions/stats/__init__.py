"""Statistics of data on the host, in NumPy. Nothing here knows a model."""
