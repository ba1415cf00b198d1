"""Samples from several shards as if they were one buffer. The runtime carries the messages."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paceline.buffers.replay import Replay, Sample
from paceline.core.data import Drawn, State, concatenate, map_arrays


class Request(NamedTuple):
    """The learner's message to one shard: new priorities for the last group, and a number of draws."""

    draws: int
    share: float
    """The chance that any one draw of the group was assigned to this shard."""
    keys: np.ndarray
    priorities: np.ndarray
    max_mass: float


class Reply(NamedTuple):
    """A shard's answer to a `Request`: the transitions that it drew, and its total and highest mass."""

    sample: Sample | None
    mass: float
    max_mass: float


def serve(shard: Replay, request: Request) -> Reply:
    """Answers a request on the shard's side: applies the last group's priorities, then draws the next."""
    shard.max_mass = max(shard.max_mass, request.max_mass)
    shard.update_priorities(request.keys, request.priorities)
    sample = shard.sample(request.draws) if request.draws and shard.size else None
    return Reply(sample, shard.mass, shard.max_mass)


class ShardedSampler:
    """Splits a group's draws over the shards by their mass, and merges their replies for the learner."""

    def __init__(self, shards: int, batch_size: int, seed: int) -> None:
        self._batch_size = batch_size
        self._rng = np.random.default_rng(seed)
        self._masses = np.zeros(shards)
        self._max_mass = 1.0
        self.lowest_probabilities = np.zeros(0)
        """The lowest probability in each batch of the latest group, whose transition has the weight 1."""
        self._owners = self._keys = np.zeros(0, np.int64)
        self._updates = (self._owners, self._keys, np.zeros(0, np.float32))

    def requests(self, batches: int) -> list[Request]:
        """Returns a request for each shard.

        If `batches` is 0 or no mass is known yet, the requests only deliver priorities and ask for masses.
        """
        total = self._masses.sum()
        shares = self._masses / total if total else self._masses
        draws = self._rng.multinomial(batches * self._batch_size, shares) if total and batches else shares * 0
        owners, keys, priorities = self._updates
        self._updates = (owners[:0], keys[:0], priorities[:0])
        return [
            Request(
                int(draws[shard]), share, keys[owners == shard], priorities[owners == shard], self._max_mass
            )
            for shard, share in enumerate(shares.tolist())
        ]

    def note_masses(self, replies: Sequence[Reply | None]) -> None:
        """Records the shards' masses, which decide how the next draws are split."""
        self._masses = np.array([reply.mass if reply else 0.0 for reply in replies])
        self._max_mass = max([self._max_mass, *(reply.max_mass for reply in replies if reply)])

    def merge(
        self, requests: Sequence[Request | None], replies: Sequence[Reply | None], beta: float
    ) -> Drawn | None:
        """Returns a group of batches [K, B, ...], or None if the replies do not fill one batch.

        A dead shard's reply is None, and the group is then shorter.
        """
        samples, owners = [], []
        for shard, (request, reply) in enumerate(zip(requests, replies, strict=True)):
            if request and reply and reply.sample:
                # The request's own share keeps the weights exact even if the masses have changed since.
                samples.append(
                    reply.sample._replace(probabilities=reply.sample.probabilities * request.share)
                )
                owners.append(np.full(request.draws, shard))
        drawn = sum(map(len, owners))
        if drawn < self._batch_size:
            return None
        order = self._rng.permutation(drawn)[: drawn - drawn % self._batch_size].reshape(-1, self._batch_size)
        merged = samples[0] if len(samples) == 1 else concatenate(samples)
        batch, keys, probabilities = map_arrays(lambda array: array.take(order, axis=0), merged)
        self._owners, self._keys = np.concatenate(owners)[order].ravel(), keys.ravel()
        # Each weight is (N P)^-β divided by the largest in its batch, so N cancels.
        self.lowest_probabilities = probabilities.min(axis=1)
        weight = (self.lowest_probabilities[:, None] / probabilities) ** beta
        return batch._replace(weight=weight.astype(np.float32))

    def update_priorities(self, priorities: np.ndarray) -> None:
        """Keeps the priorities of the latest group, or of its first batches, for the next requests."""
        self._updates = (self._owners[: priorities.size], self._keys[: priorities.size], priorities.ravel())

    def state(self) -> State:
        return {"rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
