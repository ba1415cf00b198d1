"""Stores nested state as one safetensors file, without pickle.

Arrays become tensors, and everything else becomes JSON in the file's header.
"""

import json

import numpy as np

from paceline.core.data import State
from paceline.core.tensor_files import load_tensors, save_tensors


def encode(state: State) -> bytes:
    tensors: dict[str, np.ndarray] = {}

    def take_arrays(value: object, path: str) -> object:
        if isinstance(value, dict):
            return {key: take_arrays(item, f"{path}/{key}") for key, item in value.items()}
        if isinstance(value, np.ndarray):
            tensors[path[1:]] = np.asarray(value, order="C")
            return {"$tensor": path[1:]}
        return value

    structure = json.dumps(take_arrays(state, ""))
    return save_tensors(tensors, {"structure": structure})


def decode(data: bytes) -> State:
    tensors, metadata = load_tensors(data)
    return json.loads(
        metadata["structure"],
        object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item,
    )
