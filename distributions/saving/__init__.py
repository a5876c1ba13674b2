"""Models as safetensors files that open with no template and run no code."""

from distributions.saving.files import load, save

__all__ = ["load", "save"]
