"""Opening and rewriting model files, to make faulty ones."""

import safetensors.numpy

from distributions.saving.schema import checksum


def read(path):
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata(), safetensors.numpy.load_file(path)


def write(path, metadata, tensors):
    """Write with a right checksum, so that the other checks have to find the fault."""
    sealed = metadata | {"checksum": checksum(metadata["architecture"], tensors)}
    safetensors.numpy.save_file(tensors, path, sealed)
