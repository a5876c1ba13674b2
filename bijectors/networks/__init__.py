"""Networks that embed a condition: a vector, a set, a series or an image."""

from bijectors.networks.embeddings import MLP, ConvNet, SeriesEncoder, SetEncoder

__all__ = ["MLP", "ConvNet", "SeriesEncoder", "SetEncoder"]
