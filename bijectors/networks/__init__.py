"""Networks for conditioners and embeddings."""

__all__: list[str] = []
