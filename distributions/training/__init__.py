"""Optimisers, checkpoints and devices, for any loss. They know no model."""
