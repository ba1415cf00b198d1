"""Reads a file of JSON lines while its run is still writing it."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from paceline.core.reports import CUT_EPISODES

READ_BYTES = 2 << 20
REMEMBERED_BYTES = 256
_UNREADABLE = re.compile(r'["\\\x00-\x1f]')  # The decoder cannot take a name with these characters.
_MEASURE_KEY = re.compile(rb'"e(?:pisode|val)/[^"]+"')
_OWN_NAMES = {
    "return",
    "length",
    "weights_env_steps",
    "unconfirmed_return",
    "confirmation_return",
    CUT_EPISODES,
}


def parse_object(text: str | bytes) -> dict[str, Any]:
    """Returns an empty dict for anything but a JSON object, so that one bad line cannot break the page."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)  # A browser's JSON has no NaN.
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def is_measure(key: str) -> bool:
    """Returns whether a key such as `eval/NAME` holds a number from the environment's `info`."""
    return key.partition("/")[2] not in _OWN_NAMES


def measure_keys(lines: list[bytes]) -> set[str]:
    """Returns the keys of the environment's own numbers, even of one that only a single line has."""
    quoted = set(_MEASURE_KEY.findall(b"".join(lines)))
    keys = {key for text in quoted for key in parse_object(b"{%b: 0}" % text)}
    return {key for key in keys if is_measure(key) and not _UNREADABLE.search(key)}


def read_columns(lines: list[bytes], names: Iterable[str]) -> dict[str, np.ndarray]:
    """Returns the named numbers of every readable line, with NaN where a line lacks one."""
    names = tuple(dict.fromkeys(names))
    decoder = _decoder(names)
    try:
        rows = list(map(decoder.decode, lines))
    except msgspec.DecodeError:
        rows = []
        for line in lines:
            with suppress(msgspec.DecodeError):
                rows.append(decoder.decode(line))
    values = np.fromiter(chain.from_iterable(map(msgspec.structs.astuple, rows)), float)
    return dict(zip(names, values.reshape(-1, len(names)).T, strict=True))


def steps_or_updates(steps: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """Returns how far a run had come. A run without actors takes no steps, and counts its updates."""
    return np.where(steps, steps, np.nan_to_num(updates))


@lru_cache(64)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder:
    """Returns a decoder that skips all other keys, which is several times as fast as building a dict."""
    renamed = {f"field_{i}": _UNREADABLE.sub("?", name) for i, name in enumerate(names)}
    fields = [(field, float, math.nan) for field in renamed]
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=renamed, gc=False))


class LogReader:
    """Reads a log from where the last read ended."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last_read = b""
        self.behind = False
        """Whether the last `read` stopped before the end of the file."""

    def was_rewritten(self) -> bool:
        """Returns whether lines already read have changed, as when a resume cuts the log back."""
        return self._read(self._offset - len(self._last_read), len(self._last_read)) != self._last_read

    def read(self) -> list[bytes]:
        """Returns the next whole lines, reading at most `READ_BYTES`."""
        data = self._read(self._offset, READ_BYTES)
        self.behind = len(data) == READ_BYTES
        data = data[: data.rfind(b"\n") + 1 or (len(data) if self.behind else 0)]
        self._offset += len(data)
        self._last_read = (self._last_read + data[-REMEMBERED_BYTES:])[-REMEMBERED_BYTES:]
        return data.split(b"\n")[:-1]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with self._path.open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError:
            return b""
