"""Fields that stored classes gained in format version 2, with their values in version 1."""

from distributions.added import families, flows, layers, series

ADDED_FIELDS = layers.ADDED | flows.ADDED | series.ADDED | families.ADDED
RENAMED: dict[str, str] = getattr(layers, "RENAMED", {})
