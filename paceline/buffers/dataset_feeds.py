"""The feeds that draw on recorded transitions, which stay in the learner's process and are never evicted."""

import zlib

import numpy as np

from paceline.core.algorithm import MIN_PRIORITY, ReplayNeeds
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
from paceline.core.protocols import Feed, FeedUsage, PeerLink
from paceline.core.task import Task


class DatasetFeed:
    """Draws one group uniformly from a dataset for each call to the learner."""

    local_stores = ()

    def __init__(self, task: Task, dataset: Transitions, draws: int, batches: int, seed: int) -> None:
        """A group has `batches` batches, each of `draws` transitions or sequences."""
        self.draws, self._batches = draws, batches
        self._task, self._dataset, self._rng = task, dataset, np.random.default_rng(seed)
        self._fetched = False

    def draw(self, batches: int, updates: int) -> Drawn:
        return self._gather(self._rng.integers(self._dataset.size, size=batches * self.draws))

    def _gather(self, index: np.ndarray) -> Drawn:
        rows, frame_ids, frames = self._dataset
        flat = as_batch(
            select(rows, index), lambda ids: stack_frames(frames, np.searchsorted(frame_ids, ids))
        )
        group = map_arrays(lambda array: array.reshape(-1, self.draws, *array.shape[1:]), flat)
        return decompress_steps(group, self._task)

    def fetch(self) -> None:
        self._fetched = True

    def next_group(self, version: int, env_steps: int) -> Drawn | None:
        fetched, self._fetched = self._fetched, False
        return self.draw(self._batches, version) if fetched else None

    def return_priorities(self, priorities: np.ndarray) -> None:
        """Does nothing, since every recorded transition is equally likely."""

    def take_usage(self) -> FeedUsage:
        return FeedUsage(self._batches * self.draws)

    def state(self) -> State:
        return {"rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]


class PrioritizedDatasetFeed(DatasetFeed):
    """Draws from a dataset as prioritized replay does. A row has the priority 1 until it is trained on.

    Several learners each draw their own share of a batch, and all of them keep every share's priorities.
    """

    def __init__(
        self,
        task: Task,
        dataset: Transitions,
        draws: int,
        batches: int,
        seed: int,
        needs: ReplayNeeds,
        peers: PeerLink | None,
    ) -> None:
        from paceline.buffers.tree import SumTree  # Any other learner does without numba.

        super().__init__(task, dataset, draws, batches, seed)
        self._needs, self._peers, self._tree = needs, peers, SumTree(dataset.size)
        self.checksum = zlib.crc32(dataset.rows.reward.tobytes() + dataset.rows.action.tobytes())
        self.priorities, self._drawn = np.ones(dataset.size, np.float32), np.arange(dataset.size)
        self.set_priorities(self._drawn, self.priorities)

    def draw(self, batches: int, updates: int) -> Drawn:
        self._drawn = self._tree.find(self._rng.random(batches * self.draws) * self._tree.total)
        # Each weight is (N P)^-β divided by the largest in its whole batch, so N and the total mass cancel.
        masses = self._tree.masses[self._drawn].reshape(batches, -1)
        lowest = self._peers.minimum(masses.min(axis=1)) if self._peers else masses.min(axis=1)
        weight = (lowest[:, None] / masses) ** self._needs.beta(updates)
        return self._gather(self._drawn)._replace(weight=weight.astype(np.float32))

    def return_priorities(self, priorities: np.ndarray) -> None:
        news = np.stack([self._drawn[: priorities.size], priorities.ravel()])
        news[np.isnan(news)] = np.inf  # A priority that is not finite is ignored.
        if self._peers:  # Each learner fills only its own slot, so the minimum holds the news of them all.
            slots = np.full((self._peers.count, *news.shape), np.inf)
            slots[self._peers.rank] = news
            news = np.hstack(list(self._peers.minimum(slots)))
        rows, values = news[:, np.isfinite(news[1])]
        self.set_priorities(rows.astype(np.int64), values)

    def set_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        self.priorities[rows] = priorities
        floored = np.maximum(self.priorities[rows], MIN_PRIORITY, dtype=np.float64)
        self._tree.set(rows, floored**self._needs.priority_exponent)


def saved_priorities(feed: Feed) -> State:
    """Returns what to save beside a learner's state. Any other feed's priorities are saved with replay."""
    if not isinstance(feed, PrioritizedDatasetFeed):
        return {}
    return {"priorities": {"checksum": feed.checksum, "values": feed.priorities.copy()}}


def load_priorities(feed: Feed, learner_state: State) -> None:
    """Takes the priorities in a learner's state, unless they are those of another dataset."""
    saved = learner_state.get("priorities")
    if isinstance(feed, PrioritizedDatasetFeed) and saved and saved["checksum"] == feed.checksum:
        feed.set_priorities(np.arange(len(saved["values"])), saved["values"])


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
        return concatenate([own, self._dataset.draw(len(own.weight), version)], axis=1)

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
