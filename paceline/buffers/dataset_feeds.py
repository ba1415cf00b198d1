"""The feeds that draw on recorded transitions, which stay in the learner's process and are never evicted."""

import numpy as np

from paceline.core.compression import decompress_steps
from paceline.core.data import (
    Drawn,
    Rollout,
    State,
    Transitions,
    as_batch,
    concatenate,
    map_arrays,
    select,
    stack_frames,
)
from paceline.core.protocols import Feed, FeedUsage
from paceline.core.task import Task


class DatasetFeed:
    """Draws one group uniformly from a dataset for each call to the learner."""

    local_stores = ()

    def __init__(self, task: Task, dataset: Transitions, draws: int, batches: int, seed: int) -> None:
        """A group has `batches` batches, each of `draws` transitions or sequences."""
        self.draws, self._batches = draws, batches
        self._task, self._dataset, self._rng = task, dataset, np.random.default_rng(seed)
        self._fetched = False

    def draw(self, batches: int) -> Drawn:
        rows, frame_ids, frames = self._dataset
        chosen = select(rows, self._rng.integers(self._dataset.size, size=batches * self.draws))
        flat = as_batch(chosen, lambda ids: stack_frames(frames, np.searchsorted(frame_ids, ids)))
        group = map_arrays(lambda array: array.reshape(batches, self.draws, *array.shape[1:]), flat)
        return decompress_steps(group, self._task)

    def fetch(self) -> None:
        self._fetched = True

    def next_group(self, version: int, env_steps: int) -> Drawn | None:
        fetched, self._fetched = self._fetched, False
        return self.draw(self._batches) if fetched else None

    def return_priorities(self, priorities: np.ndarray) -> None:
        """Does nothing, since every recorded transition is equally likely."""

    def take_usage(self) -> FeedUsage:
        return FeedUsage(self._batches * self.draws)

    def state(self) -> State:
        return {"rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]


class MixedFeed:
    """Fills the end of every batch of replay's feed from a dataset, as RLPD does (Ball et al. 2023)."""

    local_stores = ()

    def __init__(self, replay: Feed, dataset: DatasetFeed, batch_size: int) -> None:
        self._replay, self._dataset, self._batch_size = replay, dataset, batch_size
        self._consumed = 0

    def fetch(self) -> None:
        self._replay.fetch()
        self._consumed = 0

    def next_group(self, version: int, env_steps: int) -> Drawn | None:
        if (own := self._replay.next_group(version, env_steps)) is None:
            return None
        assert not isinstance(own, Rollout)
        self._consumed = len(own.weight) * self._batch_size
        return concatenate([own, self._dataset.draw(len(own.weight))], axis=1)

    def return_priorities(self, priorities: np.ndarray) -> None:
        self._replay.return_priorities(priorities[:, : -self._dataset.draws])

    def take_usage(self) -> FeedUsage:
        return FeedUsage(self._consumed)

    def state(self) -> State:
        return self._replay.state() | {"dataset": self._dataset.state()}

    def restore(self, state: State) -> None:
        self._replay.restore(state)
        if "dataset" in state:  # A resume may add a dataset to a run that had none.
            self._dataset.restore(state["dataset"])
