"""The feeds of a run with several learners. Each learner gets a share of every batch, and none gets ahead."""

import numpy as np

from paceline.buffers.feeds import QueueFeed, ReplayFeed
from paceline.buffers.queue import RolloutQueue
from paceline.core.data import Drawn, Rollout, State, observation_names, select
from paceline.core.nesting import dotted, nested
from paceline.core.protocols import FeedUsage, PeerLink
from paceline.core.sets import with_picking_mask
from paceline.core.tensor_files import load_tensors, save_tensors


class SharedReplayFeed:
    """Lets each learner draw its own share from the shards, and return its own priorities."""

    local_stores = ()

    def __init__(self, own: ReplayFeed, peers: PeerLink) -> None:
        self._own, self._peers, self._task = own, peers, own.task
        self._fetched, self._consumed = False, 0

    def fetch(self) -> None:
        self._own.fetch()
        self._fetched, self._consumed = True, 0

    def next_group(self, version: int, env_steps: int) -> Drawn | None:
        """Returns as many batches as every learner could draw. A late or dead shard leaves some short."""
        if not self._fetched:
            return None
        self._fetched, group = False, self._own.next_group(version, env_steps)
        # The largest weight of a whole batch must be 1, whichever learner holds it. 0 marks a missing batch.
        scales = np.zeros(self._own.batches)
        if group is not None:
            own = self._own.weight_scales(env_steps)[: len(scales)]  # A late reply makes a group longer.
            scales[: len(own)] = own
        least = self._peers.minimum(scales)
        if group is None or not (complete := np.count_nonzero(least)):
            return None
        group = self._padded_alike(select(group, np.s_[:complete]))
        self._consumed = group.weight.size * self._own.steps_per_draw * self._peers.count
        correction = least[:complete] / scales[:complete]
        return group._replace(weight=group.weight * correction[:, None].astype(np.float32))

    def _padded_alike(self, group: Drawn) -> Drawn:
        """Pads each set to the most rows that any learner has, since they gather each other's shares."""
        if not (names := self._task.varying):
            return group
        rows = -self._peers.minimum(-np.array([group.observation[name].shape[2] for name in names]))
        for side in (getattr(group, side) for side in observation_names(group)):
            for name, most in zip(names, rows.tolist(), strict=True):
                side[name] = np.pad(side[name], [(0, 0), (0, 0), (0, most - side[name].shape[2]), (0, 0)])
            side |= with_picking_mask(side, self._task)
        return group

    def return_priorities(self, priorities: np.ndarray) -> None:
        self._own.return_priorities(priorities)

    def take_usage(self) -> FeedUsage:
        return FeedUsage(self._consumed)

    def state(self) -> State:
        return self._own.state()

    def restore(self, state: State) -> None:
        self._own.restore(state)


class SharedQueueFeed(QueueFeed):
    """Keeps one queue, beside the first learner, which deals each batch out by environment.

    With a queue each, a learner could be left waiting for rollouts that had gone to another.
    """

    def __init__(self, queue: RolloutQueue, group_samples: int, peers: PeerLink) -> None:
        super().__init__(queue, group_samples)
        self._peers = peers

    def next_group(self, version: int, env_steps: int) -> Rollout[np.ndarray] | None:
        shares = []
        if (group := super().next_group(version, env_steps)) is not None:
            arrays = dotted({name: part for name, part in group._asdict().items() if len(part)})
            for envs in np.split(np.arange(group.reward.shape[2]), self._peers.count):
                shares.append(save_tensors({name: a.take(envs, axis=2) for name, a in arrays.items()}, {}))
        if not (own := self._peers.scatter(shares)):
            return None
        # The learners must agree on the order of the arrays, which the file does not keep.
        parts = nested(dict(sorted(load_tensors(own)[0].items())))
        return Rollout(extras=parts.pop("extras", {}), **parts)
