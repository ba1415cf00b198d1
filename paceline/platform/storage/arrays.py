"""Stores nested state as one safetensors file, without pickle.

Arrays become tensors, as do arrays of `bytes`, and everything else becomes JSON in the file's header.
"""

import json
from itertools import pairwise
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
        if value.dtype == object:
            blocks = value.ravel().tolist()
            tensors[name] = np.frombuffer(b"".join(blocks), np.uint8)
            tensors[f"{name}/$ends"] = np.cumsum([*map(len, blocks)], dtype=np.int64).reshape(value.shape)
            return {"$blocks": name}
        tensors[name] = np.asarray(value, order="C")
        return {"$tensor": name}

    tree: Any = state
    structure = optree.tree_map_with_path(take_array, tree, is_leaf=lambda part: not isinstance(part, dict))
    return save_tensors(tensors, {"structure": json.dumps(structure)})


def decode(data: bytes) -> State:
    tensors, metadata = load_tensors(data)

    def put_array(item: dict[str, Any]) -> object:
        if "$blocks" in item:
            data, ends = tensors[item["$blocks"]].tobytes(), tensors[f"{item['$blocks']}/$ends"]
            blocks = [data[start:end] for start, end in pairwise([0, *ends.ravel().tolist()])]
            return np.array(blocks, object).reshape(ends.shape)
        return tensors[item["$tensor"]] if "$tensor" in item else item

    return json.loads(metadata["structure"], object_hook=put_array)
