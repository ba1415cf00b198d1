"""The message that a hub and its workers exchange: a safetensors file with a JSON `SyncHeader` in it."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from safetensors import SafetensorError

from paceline.core.tensor_files import load_tensors, save_tensors

Arrays = dict[str, np.ndarray]
MAX_EPISODES = 1_000
HEADER_BYTES = 1 << 20

_Count = Annotated[int, Field(ge=0, le=10**15)]
_Number = Annotated[float, Field(ge=-1e100, le=1e100)]
_Seconds = Annotated[float, Field(ge=0, le=1e9)]


class SyncHeader(BaseModel):
    """The figures that travel with the weights, under the key `note` in the file's metadata.

    A download sets `version`, `updates` and `finished`. An upload counts what happened since the last upload.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    version: _Count = 0
    """The number of merges in the target weights. An upload gives that of the worker's last download."""
    updates: _Count = 0
    finished: bool = False
    """Whether the hub has reached a limit, and asks its workers to stop."""
    worker: Annotated[str, Field(min_length=1, max_length=64)] = "anonymous"
    restarts: _Count = 0
    steps: _Count = 0
    episodes: Annotated[list[tuple[_Number, _Count]], Field(max_length=MAX_EPISODES)] = []
    """The return and the length of each episode."""
    metrics: Annotated[
        dict[Annotated[str, Field(pattern=r"^[a-z_]{1,32}$")], _Number], Field(max_length=16)
    ] = {}
    stored: _Count = 0
    """The number of transitions in the worker's replay."""
    acting_seconds: _Seconds = 0.0
    learning_seconds: _Seconds = 0.0

    @field_validator("worker")
    @classmethod
    def _printable(cls, name: str) -> str:
        if not name.isprintable():  # The name is printed on the hub's terminal.
            raise ValueError("must not hold control characters")
        return name


class BadWeights(ValueError):
    """A message is malformed, or its weights do not fit the network."""


def size_limit(arrays: Arrays) -> int:
    """Returns the most bytes that a message with such arrays may have."""
    return sum(array.nbytes for array in arrays.values()) + HEADER_BYTES


def pack(arrays: Arrays, header: SyncHeader) -> bytes:
    return save_tensors(arrays, {"note": header.model_dump_json(exclude_defaults=True)})


def unpack(body: bytes, like: Arrays) -> tuple[Arrays, SyncHeader]:
    """Raises `BadWeights` unless the arrays are finite and have the names, shapes and types of `like`."""
    try:
        arrays, metadata = load_tensors(body)
    except (SafetensorError, ValueError, TypeError, KeyError) as error:
        raise BadWeights(f"not a whole safetensors file ({error})") from None
    if odd := sorted(arrays.keys() ^ like.keys()):
        raise BadWeights(f"the tensor {odd[0][:80]!r} is {'missing' if odd[0] in like else 'unexpected'}")
    for name, array in arrays.items():
        if _type_and_shape(array) != _type_and_shape(like[name]):
            raise BadWeights(f"{name} is {_type_and_shape(array)}, not {_type_and_shape(like[name])}")
        if not np.isfinite(array).all() or (name.endswith(".variance") and (array < 0).any()):
            raise BadWeights(f"{name} holds a NaN, an infinity or a negative variance")
    try:
        return arrays, SyncHeader.model_validate_json(metadata.get("note", "{}"))
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadWeights(
            f"in its note, {'.'.join(map(str, problem['loc']))[:80]}: {problem['msg']}"
        ) from None


def _type_and_shape(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"
