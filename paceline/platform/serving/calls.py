"""Reads the body of `POST /act`, and refuses one that no action can be chosen for by naming its part."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from gymnasium import Space, spaces
from starlette.exceptions import HTTPException

from paceline.actors.acting import LARGEST
from paceline.core.data import Observations
from paceline.core.errors import RunError, UsageError
from paceline.core.task import MASK
from paceline.envs.codecs import Spaces
from paceline.envs.given_observations import encode_checked
from paceline.envs.masks import MASK_KEY
from paceline.envs.nested_spaces import ArraySpace, KeyPath, path_name
from paceline.envs.set_codec import MOST_EDGES
from paceline.envs.spaces import Codec

MAX_SESSION_CHARACTERS = 256
BASE_BODY_BYTES = 1 << 20
BYTES_PER_NUMBER = 32
Flag = bool | Annotated[int, msgspec.Meta(ge=0, le=1)]
_AS_C_PRINTS = re.compile(rb"(?<=[\[,:\s])(?:(-?nan)|(-?)inf)\b", re.IGNORECASE)
_UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, RecursionError)


class Body(msgspec.Struct, forbid_unknown_fields=True):
    """The JSON object that a caller sends."""

    observation: Any
    session: Annotated[str, msgspec.Meta(max_length=MAX_SESSION_CHARACTERS)] = ""
    reward: float | None = None
    terminated: Flag = False
    truncated: Flag = False
    info: dict[str, Any] | None = None


class Call(NamedTuple):
    """A body that has passed every check. `frame` is its encoded observation, as a batch of one."""

    session: str
    frame: Observations
    reward: float | None
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def ends(self) -> bool:
        return self.terminated or self.truncated


@dataclass(frozen=True)
class Contract:
    """What a policy takes and gives."""

    spaces: Spaces
    codec: Codec
    saturating: bool
    """Whether the policy can take an infinite observation, where its space allows one."""

    @cached_property
    def max_body_bytes(self) -> int:
        numbers = sum(math.prod(leaf.shape) for leaf in self.codec.leaves)
        numbers += sum(table.most * table.columns for table in self.codec.task(1).tables.values())
        return BASE_BODY_BYTES + BYTES_PER_NUMBER * numbers

    def read(self, document: Any) -> Call:
        """Returns the call that a parsed body makes, or raises a 422."""
        try:
            body = msgspec.convert(document, Body)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise HTTPException(422, f"{error}. The keys are {', '.join(Body.__struct_fields__)}.") from None
        if body.reward is not None and not abs(body.reward) <= LARGEST:
            raise HTTPException(422, f"The reward is {body.reward}. Give a finite number.")
        flags, info = (bool(body.terminated), bool(body.truncated)), body.info or {}
        try:
            frame = self._encode(body.observation, info, any(flags))
        except (UsageError, RunError) as error:
            raise HTTPException(422, str(error)) from None
        except _UNREADABLE as error:
            raise HTTPException(422, f"The observation or its {MASK_KEY} cannot be read: {error}") from None
        return Call(body.session, frame, body.reward, *flags, info)

    def _encode(self, observation: Any, info: dict[str, Any], is_last: bool) -> Observations:
        space, is_object = self.spaces[0], isinstance(observation, dict)
        if MASK_KEY in info:
            if self.codec.lacks_mask:
                raise UsageError(
                    f"The info holds an {MASK_KEY}, and this policy takes none. Leave it out, or train with "
                    "one, which env=remote does with env.kwargs.masked=true."
                )
            json.dumps(info[MASK_KEY], allow_nan=False)  # A NaN would pass for a 0.
        elif not (is_last or (is_object and MASK_KEY in observation)) and self._is_masked:
            raise UsageError(f"This policy keeps to an {MASK_KEY}. Give one in the info or the observation.")
        is_whole = is_object and not observation.keys().isdisjoint({"observation", MASK_KEY})
        if isinstance(space, spaces.Dict) and space.keys() == {"observation", MASK_KEY} and not is_whole:
            space = space["observation"]
        observation = _strictly(space, observation, ())
        frame, single = encode_checked(self.codec, observation, self.saturating, info, acted_on=not is_last)
        if not single:
            raise UsageError("The observation is a batch. Send one in each call.")
        if is_last and MASK in frame and not frame[MASK].any():  # Values are still estimated for it.
            frame[MASK] = np.ones_like(frame[MASK])
        return frame

    @cached_property
    def _is_masked(self) -> bool:
        return any(leaf.field == MASK for leaf in self.codec.leaves)


def parse_json(body: bytes) -> Any:
    """Also takes NaN and infinity, as Python or C prints them, so that their refusal can name their place."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return json.loads(_AS_C_PRINTS.sub(lambda m: b"NaN" if m[1] else m[2] + b"Infinity", body))
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def _strictly(space: Space, value: Any, path: KeyPath) -> Any:
    """Returns the value with arrays for lists, and refuses what the codec would quietly pass over."""
    name = path_name(path, "observation")
    if path == (MASK_KEY,):  # A mask has several forms, which the codec knows.
        return value
    if isinstance(space, spaces.Dict):
        keys = ", ".join(map(str, space.keys()))
        if not isinstance(value, dict):
            raise UsageError(f"'{name}' should be an object with the keys {keys}.")
        if unknown := [key for key in value if key not in space.spaces]:
            raise UsageError(f"'{name}' has the unknown key '{unknown[0]}'. Its keys are {keys}.")
        return {key: _strictly(space[key], part, (*path, key)) for key, part in value.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(value, list) or len(value) != len(space):
            raise UsageError(f"'{name}' should be a list of {len(space)} parts.")
        return tuple(_strictly(space[i], part, (*path, i)) for i, part in enumerate(value))
    if isinstance(space, spaces.Sequence):
        return _each(space.feature_space, value, path)
    if isinstance(space, spaces.Graph) and isinstance(value, dict):
        rows = {"nodes": space.node_space, "edges": space.edge_space, "edge_links": None}
        if unknown := [key for key in value if key not in rows]:
            raise UsageError(f"'{name}' has the unknown key '{unknown[0]}'. Its keys are {', '.join(rows)}.")
        return {key: _each(rows[key], part, (*path, key)) for key, part in value.items()}
    return _as_array(space, value, name) if isinstance(space, ArraySpace) else value


def _each(space: Space | None, items: Any, path: KeyPath) -> Any:
    """Checks a list of items. The codec refuses any other form that it does not know, and too long a list."""
    if space is None or not isinstance(items, list) or len(items) > MOST_EDGES:
        return items
    return [_strictly(space, item, (*path, index)) for index, item in enumerate(items)]


def _as_array(space: ArraySpace, value: Any, name: str) -> np.ndarray:
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"'{name}' should hold only numbers, in the shape {list(space.shape or ())}.")
    if array.shape != space.shape:
        raise UsageError(
            f"'{name}' should have the shape {list(space.shape or ())}, not {list(array.shape)}."
        )
    if not isinstance(space, spaces.Box):
        with np.errstate(invalid="ignore"):
            whole = array.astype(space.dtype)
        if not (np.array_equal(whole, array) and space.contains(whole)):
            raise UsageError(f"'{name}' is {value}, which is not in {space}.")
    return array
