"""The two ways in which a hub merges an upload into its target weights."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from paceline.platform.hub.scales import Scales, mixed
from paceline.platform.hub.wire import Arrays, SyncHeader

KEPT_BYTES = 2 << 30


class BaseWeights(NamedTuple):
    """Weights that workers began training from, and the number of workers that hold them."""

    arrays: Arrays
    version: int
    holders: int = 1


class Averaging:
    """Merges by averaging: target <- τ worker + (1 - τ) target (Wagh, Duraimurugan and Gujar)."""

    def __init__(self, tau: float, scales: Scales) -> None:
        self._tau, self._scales = tau, scales

    def started(self, target: Arrays, version: int) -> None:
        """Is called with the weights that the hub starts from. Averaging needs no record of them."""

    def downloaded(self, target: Arrays, version: int) -> None:
        """Is called for each download. Averaging needs no record of them."""

    def merge(self, target: Arrays, version: int, worker: Arrays, header: SyncHeader, trust: float) -> Arrays:
        """Returns the merged weights as new arrays, because a save may still be reading the old ones.

        `trust` scales the upload's share in an average.
        """
        return self._average(*self._scales.in_common(target, worker), trust)

    def _average(self, target: Arrays, worker: Arrays, trust: float) -> Arrays:
        share = trust * self._tau
        averaged = {name: mixed(array, worker[name], share) for name, array in target.items()}
        return averaged | self._scales.pooled_statistics(target, worker, share)


class Adding(Averaging):
    """Merges by adding a worker's change: target <- target + (worker - base) / √(1 + staleness).

    This is Downpour SGD's update (Dean et al. 2012). The base is what the worker downloaded. Staleness counts
    the merges since that download, so it is n - 1 for n workers that upload in turn. The damping thus keeps
    the noise of their sum at that of one worker.
    """

    def __init__(self, tau: float, scales: Scales, learned: Collection[str]) -> None:
        """Adds the arrays named in `learned`. Statistics, and uploads with an unknown base, are averaged."""
        super().__init__(tau, scales)
        self._learned = learned
        self._bases: dict[int | str, BaseWeights] = {}
        """The targets that workers have downloaded, by version, and each worker's last upload, by name."""
        self._restored: BaseWeights | None = None
        self._has_uploaded: set[str] = set()

    def started(self, target: Arrays, version: int) -> None:
        self._restored = BaseWeights(target, version) if version else None

    def downloaded(self, target: Arrays, version: int) -> None:
        known = self._bases.get(version)
        self._remember(version, BaseWeights(target, version, holders=1 + (known.holders if known else 0)))

    def merge(self, target: Arrays, version: int, worker: Arrays, header: SyncHeader, trust: float) -> Arrays:
        target, worker = self._scales.in_common(target, worker)
        merged = self._average(target, worker, trust)
        if base := self._take_base(header, version):
            base = self._scales.converted(base, like=target)
            damping = (1 + max(0, version - header.version)) ** -0.5
            merged |= {
                name: np.asarray(target[name] + damping * (worker[name] - base[name]), target[name].dtype)
                for name in self._learned
            }
        self._has_uploaded.add(header.worker)
        if header.version <= version:  # A later version was lost in a kill, and its number will be reused.
            self._remember(header.worker, BaseWeights(worker, header.version))
        return merged

    def _take_base(self, header: SyncHeader, version: int) -> Arrays | None:
        if "worker" not in header.model_fields_set:
            return None
        last_upload = self._bases.get(header.worker)
        # A worker whose download failed has trained on from its own last upload.
        if last_upload and last_upload.version == header.version:
            return last_upload.arrays
        base = self._bases.pop(header.version, None)
        if base and base.holders > 1:
            self._remember(header.version, base._replace(holders=base.holders - 1))
        base = base or self._base_before_restart(header, version)
        return base.arrays if base else None

    def _base_before_restart(self, header: SyncHeader, version: int) -> BaseWeights | None:
        """Returns the restored target for a worker that trained through the hub's outage.

        Averaging would mix all that it has learned since with the stale target, which can ruin both.
        """
        if not self._restored or header.worker in self._has_uploaded:
            return None
        return None if self._restored.version < header.version <= version else self._restored

    def _remember(self, key: int | str, base: BaseWeights) -> None:
        self._bases.pop(key, None)
        self._bases[key] = base
        if len(self._bases) * sum(array.nbytes for array in base.arrays.values()) > KEPT_BYTES:
            del self._bases[next(iter(self._bases))]
