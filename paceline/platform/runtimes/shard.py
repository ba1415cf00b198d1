"""A replay shard as both runtimes call it, with few imports so that its process starts soon."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from paceline.buffers.layout import ShardSettings
from paceline.buffers.replay import Replay
from paceline.buffers.sharding import Reply, Request, serve
from paceline.core.compression import from_state, to_state
from paceline.core.data import Chunk, State, Transitions
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import write_file

if TYPE_CHECKING:
    import numpy as np

    from paceline.actors.colocated.replay import DeviceReplay

PIECE_BYTES = 16 << 20


class ShardStatus(NamedTuple):
    """How many transitions a shard holds, and whether a lack of memory keeps that below its capacity."""

    size: int = 0
    short_of_memory: bool = False


class SavedShard(NamedTuple):
    """The files that a shard has written."""

    checksums: dict[str, int]
    exact: bool
    """Whether every transition was saved before a new one overwrote it."""


class Shard:
    """Holds one part of replay, and can save it from a second thread while it goes on serving."""

    def setup(self, settings: ShardSettings) -> None:
        self.hold(Replay(*settings), settings.task.frame_bytes, settings.rows.steps)

    def hold(self, replay: "Replay | DeviceReplay", step_bytes: int, steps_each: int = 1) -> None:
        """A learner fills and draws from the replay on its device itself. A shard only saves and loads it."""
        self._replay: Any = replay
        self._steps_each = steps_each
        self._piece_size = max(1, PIECE_BYTES // (steps_each * (step_bytes + 64)))
        self._lock = threading.Lock()
        self._saving: Future[SavedShard] | None = None

    def add(self, chunk: Chunk) -> int:
        """Returns how many transitions the shard then holds."""
        with self._lock:
            self._replay.add(chunk)
        return self._replay.size * self._steps_each

    def exchange(self, request: Request) -> Reply:
        return serve(self._replay, request)

    def status(self) -> ShardStatus:
        return ShardStatus(self._replay.size * self._steps_each, self._replay.short_of_memory)

    def begin_save(self, folder: Path, index: int) -> None:
        """Starts to write the contents as they are now, oldest first, to stay ahead of new chunks."""
        state = self._replay.state()
        self._exact = True
        pieces = self._pieces(state["first_key"], self._replay.masses())
        # The first piece is read at once, because the very next chunk may overwrite it.
        first = next(pieces, None)

        def save() -> SavedShard:
            write = self._writer_into(folder)
            checksums = {f"shard-{index}": write(f"shard-{index}", state)}
            for number, piece in enumerate(chain([first] if first else [], pieces)):
                checksums[f"piece-{number:06d}-{index}"] = write(f"piece-{number:06d}-{index}", piece)
            return SavedShard(checksums, self._exact)

        self._saving = in_background(save)

    def save_result(self) -> SavedShard | OSError | None:
        """Returns None until the save ends. A disk error is returned, because the shard has not failed."""
        if self._saving is None:
            return OSError("a shard was replaced while it was saving")
        if not self._saving.done():
            return None
        error = self._saving.exception()
        return error if isinstance(error, OSError) else self._saving.result()

    def restore(self, state: State) -> None:
        self._replay.restore(state)

    def put_back(self, first_key: int, piece: Transitions) -> None:
        self._replay.put_back(first_key, piece)

    def adopt(self, piece: Transitions, sender: str) -> int:
        """Returns how many transitions the piece counts as."""
        self._replay.adopt(piece, sender)
        return piece.size * self._steps_each

    def _writer_into(self, folder: Path) -> Callable[[str, State], int]:
        return partial(write_file, folder)

    def _pieces(self, oldest: int, masses: "np.ndarray") -> Iterator[State]:
        end = oldest + len(masses)
        for start in range(oldest, end, self._piece_size):
            with self._lock:
                first_key, piece = self._replay.read(start, min(start + self._piece_size, end))
            self._exact &= first_key == start
            piece.rows.priority[:] = masses[first_key - oldest :][: piece.size]
            yield {"first_key": first_key, **piece.as_state(), "frames": to_state(piece.frames)}


def read_piece(state: State) -> Transitions:
    """Turns a file that `begin_save` wrote back into transitions, whose priorities are their masses."""
    return Transitions.from_state(state | {"frames": from_state(state["frames"])})
