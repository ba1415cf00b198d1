"""Safetensors files with named JSON texts in their header, as checkpoints and the hub's messages use."""

import json
import struct

import numpy as np
import safetensors.numpy

_HEADER_LENGTH = struct.Struct("<Q")


def save_tensors(tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    return safetensors.numpy.save(tensors, metadata)


def load_tensors(data: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Returns the tensors and the metadata. Raises `SafetensorError` if the file is malformed."""
    tensors = safetensors.numpy.load(data)  # This comes first, because it also validates the header.
    # The library reads metadata only from files on disk.
    (length,) = _HEADER_LENGTH.unpack_from(data)
    header = json.loads(data[_HEADER_LENGTH.size : _HEADER_LENGTH.size + length])
    return tensors, header.get("__metadata__") or {}
