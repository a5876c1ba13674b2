"""Opening and rewriting model files, to make faulty ones."""

import re

import numpy as np
import safetensors.numpy

from distributions.saving.schema import checksum


def read(path):
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata(), safetensors.numpy.load_file(path)


def write(path, metadata, tensors):
    """Write with a right checksum, so that the other checks have to find the fault."""
    sealed = metadata | {"checksum": checksum(metadata["architecture"], tensors)}
    safetensors.numpy.save_file(tensors, path, sealed)


def numbers_in(path):
    """Every number in a file's header and tensors."""
    metadata, tensors = read(path)
    texts = re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", metadata["architecture"])
    return np.concatenate([np.array(texts, float), *(x.ravel() for x in tensors.values())])
