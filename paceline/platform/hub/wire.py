"""The message that a hub and its workers exchange: a safetensors file with a JSON `SyncHeader` in it."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from paceline.core.tensor_files import load_tensors, save_tensors

Arrays = dict[str, np.ndarray]
HEADER_BYTES = 1 << 20
MAX_EPISODES = 1_000
MAX_NAMES = 64
MAX_NAME_LENGTH = 128
MAX_TEXT_LENGTH = 1_000
LARGEST_NUMBER = 1e100


def _printable(text: str) -> str:
    if not text.isprintable():  # The text is printed on the hub's terminal.
        raise ValueError("must not hold control characters")
    return text


_Count = Annotated[int, Field(ge=0, le=10**15)]
_Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
_Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]
_Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(_printable)]
_Numbers = Annotated[dict[_Name, _Number], Field(max_length=MAX_NAMES)]


class Lineage(BaseModel):
    """An amount of training, along one chain of workers that each went on from the one before."""

    updates: _Count = 0
    rounds: _Seconds = 0.0
    """How often the weights were due for a merge. A round of under a second counts as its length."""

    def plus(self, other: "Lineage") -> "Lineage":
        return Lineage(updates=self.updates + other.updates, rounds=self.rounds + other.rounds)


class SyncHeader(BaseModel):
    """The figures that travel with the weights, under the key `note` in the file's metadata.

    A download sets the fields up to `base`, and counts all workers' steps and updates. An upload counts what
    happened since the last upload.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    assignment: _Name | None = None
    """The id of the assignment that the sender follows."""
    version: _Count = 0
    """The number of merges in the target weights. An upload gives that of the worker's last download."""
    steps: _Count = 0
    updates: _Count = 0
    inherited: bool = False
    """Whether the hub began with another run's policy, which is then better than acting at random."""
    finished: bool = False
    """Whether the hub has reached a limit, and asks its workers to stop."""
    base: Lineage = Lineage()
    """The training in the target weights. An upload gives that of the worker's last download."""
    since: Lineage | None = None
    """The worker's own training since that download, if it is known."""
    worker: Annotated[_Name, Field(max_length=64)] = "anonymous"
    identity: _Name | None = None
    """What tells the worker from another that has the same name."""
    restarts: _Count = 0
    episodes: Annotated[
        list[tuple[_Number, _Count] | tuple[_Number, _Count, _Numbers]], Field(max_length=MAX_EPISODES)
    ] = []
    """The return and the length of each episode, and its measures if it has any."""
    unlisted_episodes: _Count = 0
    """The number of further episodes, for which the note has no room."""
    metrics: _Numbers = {}
    stored: _Count = 0
    """The number of transitions in the worker's replay."""
    acting_seconds: _Seconds = 0.0
    learning_seconds: _Seconds = 0.0
    warnings: Annotated[dict[_Name, _Text], Field(max_length=MAX_NAMES)] = {}
    """The worker's warnings so far, by topic."""
    error: _Text | None = None
    """Why a worker that leaves has failed, if it has."""


class BadWeights(ValueError):
    """A message is malformed, or its weights do not fit the network."""


def size_limit(arrays: Arrays) -> int:
    """Returns the most bytes that a message with such arrays may have."""
    return sum(array.nbytes for array in arrays.values()) + HEADER_BYTES


def pack(arrays: Arrays, header: SyncHeader) -> bytes:
    return save_tensors(arrays, {"note": header.model_dump_json(exclude_defaults=True)})


def unpack(body: bytes) -> tuple[Arrays, SyncHeader]:
    """Raises `BadWeights` unless the body is a whole message."""
    try:
        arrays, metadata = load_tensors(body)
    except (SafetensorError, ValueError, TypeError, KeyError) as error:
        raise BadWeights(f"not a whole safetensors file ({error})") from None
    return arrays, parse_note(metadata.get("note", "{}"))


def parse_note(text: str | bytes) -> SyncHeader:
    try:
        return SyncHeader.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadWeights(
            f"in its note, {'.'.join(map(str, problem['loc']))[:80]}: {problem['msg']}"
        ) from None


def check_fit(arrays: Arrays, like: Arrays) -> None:
    """Raises `BadWeights` unless the arrays are finite and have the names, shapes and types of `like`."""
    if odd := sorted(arrays.keys() ^ like.keys()):
        raise BadWeights(f"the tensor {odd[0][:80]!r} is {'missing' if odd[0] in like else 'unexpected'}")
    for name, array in arrays.items():
        if _type_and_shape(array) != _type_and_shape(like[name]):
            raise BadWeights(f"{name} is {_type_and_shape(array)}, not {_type_and_shape(like[name])}")
        if not np.isfinite(array).all() or (name.endswith(".variance") and (array < 0).any()):
            raise BadWeights(f"{name} holds a NaN, an infinity or a negative variance")


def _type_and_shape(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"
