"""Stores nested state as one safetensors file, without pickle.

Arrays become tensors, and everything else becomes JSON in the file's header.
"""

import json
from typing import Any

import numpy as np
import optree

from paceline.core.data import State
from paceline.core.tensor_files import load_tensors, save_tensors


def encode(state: State) -> bytes:
    tensors: dict[str, np.ndarray] = {}

    def take_array(path: tuple[object, ...], value: object) -> object:
        if not isinstance(value, np.ndarray):
            return value
        name = "/".join(map(str, path))
        tensors[name] = np.asarray(value, order="C")
        return {"$tensor": name}

    tree: Any = state
    structure = optree.tree_map_with_path(take_array, tree, is_leaf=lambda part: not isinstance(part, dict))
    return save_tensors(tensors, {"structure": json.dumps(structure)})


def decode(data: bytes) -> State:
    tensors, metadata = load_tensors(data)
    return json.loads(
        metadata["structure"],
        object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item,
    )
