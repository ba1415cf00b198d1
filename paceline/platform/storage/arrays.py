"""Nested state as one safetensors file: arrays as tensors, and the rest as JSON in its header. No pickle."""

import json
import struct
from typing import Any

import numpy as np
import safetensors.numpy

from paceline.core.data import State


def encode(state: State) -> bytes:
    tensors: dict[str, np.ndarray] = {}

    def strip(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: strip(item, f"{path}/{key}") for key, item in value.items()}
        if isinstance(value, np.ndarray):
            tensors[path[1:]] = np.asarray(value, order="C")
            return {"$tensor": path[1:]}
        return value

    structure = json.dumps(strip(state, ""))
    return safetensors.numpy.save(tensors, {"structure": structure})


def decode(data: bytes) -> State:
    tensors = safetensors.numpy.load(data)
    (header_size,) = struct.unpack_from("<Q", data)
    structure = json.loads(data[8 : 8 + header_size])["__metadata__"]["structure"]
    return json.loads(
        structure, object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item
    )
