"""The linear path of a series as version 2 had it, and how it was fitted."""

from distributions.saving.legacy.series_2.task import as_checkpointed

__all__ = ["as_checkpointed"]
