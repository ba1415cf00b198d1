"""The two ways in which a hub merges an upload into its target."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from paceline.web.wire import Arrays, SyncHeader

KEPT_BYTES = 2 << 30


class BaseWeights(NamedTuple):
    """Weights that workers are training on from, and how many are."""

    arrays: Arrays
    version: int
    holders: int = 1


class Averaging:
    """target <- τ worker + (1 - τ) target (Wagh, Duraimurugan and Gujar)."""

    def __init__(self, tau: float) -> None:
        self._tau = tau

    def downloaded(self, target: Arrays, version: int) -> None:
        """Hears of each download."""

    def merge(self, target: Arrays, version: int, worker: Arrays, note: SyncHeader) -> Arrays:
        """Returns new arrays, so that a save that is under way keeps its own."""
        return {
            name: np.asarray(self._tau * worker[name] + (1 - self._tau) * array, array.dtype)
            for name, array in target.items()
        }


class Adding(Averaging):
    """target <- target + (worker - what it downloaded) / √(1 + staleness).

    This is Downpour SGD's update (Dean et al. 2012). Staleness counts the merges since the download, so it is
    n - 1 for n workers in turn. The damping thus keeps the noise of their sum at one worker's.
    """

    def __init__(self, tau: float, learned: Collection[str]) -> None:
        """Adds the arrays named in `learned`. Statistics, and uploads of unknown descent, are averaged."""
        super().__init__(tau)
        self._learned = learned
        self._starts: dict[int | str, BaseWeights] = {}
        """Targets that are out with workers, by version, and each worker's last upload, by its name."""

    def downloaded(self, target: Arrays, version: int) -> None:
        known = self._starts.get(version)
        self._remember(version, BaseWeights(target, version, holders=1 + (known.holders if known else 0)))

    def merge(self, target: Arrays, version: int, worker: Arrays, note: SyncHeader) -> Arrays:
        merged = super().merge(target, version, worker, note)
        if start := self._take_start(note):
            damping = (1 + max(0, version - note.version)) ** -0.5
            merged |= {
                name: np.asarray(target[name] + damping * (worker[name] - start[name]), target[name].dtype)
                for name in self._learned
            }
        self._remember(note.worker, BaseWeights(worker, note.version))
        return merged

    def _take_start(self, note: SyncHeader) -> Arrays | None:
        # A worker that has just been started again does not know which version its local copy came from.
        if "worker" not in note.model_fields_set or (note.restarts and not note.version):
            return None
        last_upload = self._starts.get(note.worker)
        if last_upload and last_upload.version == note.version:  # Its download failed, and it trained on.
            return last_upload.arrays
        start = self._starts.pop(note.version, None)
        if start and start.holders > 1:
            self._remember(note.version, start._replace(holders=start.holders - 1))
        return start.arrays if start else None

    def _remember(self, key: int | str, start: BaseWeights) -> None:
        self._starts.pop(key, None)
        self._starts[key] = start
        if len(self._starts) * sum(array.nbytes for array in start.arrays.values()) > KEPT_BYTES:
            del self._starts[next(iter(self._starts))]
