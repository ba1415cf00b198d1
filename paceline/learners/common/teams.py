"""The learner of a team, which trains each policy on its own agents' steps."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from paceline.core.algorithm import Algorithm
from paceline.core.data import INHERITED, Rollout, State, map_arrays, select
from paceline.core.errors import UsageError
from paceline.core.nesting import joined, under
from paceline.core.pool import Arrays, OpponentPool
from paceline.core.protocols import Learner, Update
from paceline.core.seeding import derive_seed
from paceline.core.task import ROLE, Task
from paceline.core.teams import as_member
from paceline.learners.common.learner import TorchLearner, next_update
from paceline.learners.common.peers import Peers
from paceline.learners.common.tensors import TensorBatch


def learner_for(algo: Algorithm, task: Task, seed: int, device: str) -> Learner:
    learner = TeamLearner(algo, task, seed, device) if task.members else algo.make_learner(task, seed, device)
    if algo.has_pool and isinstance(learner, TorchLearner):
        learner.opponent_pool = OpponentPool()
    return learner


class MemberPeers(Peers):
    """The learners as one member sees them. Each may hold any number of its rows in a batch from replay."""

    def __init__(self, peers: Peers) -> None:
        self._peers, self.rank, self.count = peers, peers.rank, peers.count
        self.gather = peers.gather  # type: ignore[method-assign]
        self.hold(torch.ones(1, peers.count, dtype=torch.bool))

    def hold(self, held: Tensor) -> None:
        """Takes the mask [rows, learners] of the member's rows in the whole batch."""
        self._places = (held.nonzero()[:, 1] == self.rank).nonzero()[:, 0].tolist()
        self._total = int(held.sum())

    def average(self, tensor: Tensor) -> Tensor:
        """Weighs each learner's mean by its number of rows, which gives the mean over all the rows."""
        weight = len(self._places) * self.count / self._total
        return self._peers.average(tensor.mul_(weight) if weight else tensor.zero_())

    def own_rows(self, draw: Callable[..., Tensor], rows: int, *shape: int) -> Tensor:
        places = self._places or [0]  # With sequences, there are several `rows` for each place.
        return draw(rows // len(places), self._total, *shape)[:, places].flatten(0, 1)


class TeamLearner(TorchLearner[Any, TensorBatch]):
    """Splits every batch by role. The shares vary in size, so its updates are never recorded."""

    def __init__(self, algo: Algorithm, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        self._tasks, self._members = task.members, dict[str, TorchLearner]()
        for name, own in task.members.items():
            member = algo.make_learner(own, derive_seed(seed, "member", name), device)
            if not isinstance(member, TorchLearner):
                raise UsageError(
                    "Several policies, and algo.opponents, need a learner that is a kit.TorchLearner."
                )
            self._members[name] = member
        self.members = nn.ModuleList(self._members.values())
        self.sequence_reader = None  # Each member reads its own sequences.

    def share_updates_with(self, peers: Peers) -> None:
        self.peers = peers
        for member in self._members.values():
            member.share_updates_with(MemberPeers(peers))

    def prepare(self, group: TensorBatch, env_steps: int) -> None:
        for member, share in self._split(group):
            member.prepare(share, env_steps)

    def update(self, batch: TensorBatch) -> Update[Tensor]:
        """Updates each member that has rows on any learner, so that all learners make the same calls."""
        metrics, priorities, roles = dict[str, Tensor](), None, _roles(batch)
        everywhere, is_rollout = self.peers.gather(roles[:, None], 1), isinstance(batch, Rollout)
        for index, (name, member) in enumerate(self._members.items()):
            if not (held := everywhere == index).any():
                continue
            columns = (roles == index).nonzero()[:, 0]
            # Rollouts can mark padding, so their shares are made equal. Those from replay are weighted.
            size = int(held.sum(0).max()) if is_rollout else max(1, len(columns))
            if isinstance(member.peers, MemberPeers) and not is_rollout:
                member.peers.hold(held)
            update = next_update(member, self._share(batch, name, columns, size))
            if is_rollout or len(columns):
                metrics |= {f"{name}.{key}": value for key, value in update.metrics.items()}
            if update.priorities is not None and len(columns):
                priorities = torch.full_like(roles, math.nan) if priorities is None else priorities
                priorities[columns] = update.priorities
        return Update(metrics, priorities)

    def after_group(self, group: TensorBatch) -> None:
        for member, share in self._split(group):
            member.after_group(share)

    def _split(self, group: TensorBatch) -> Iterator[tuple[TorchLearner, Any]]:
        """Yields each member that has rows in a group, with those as a group of one batch."""
        batch = map_arrays(lambda tensor: tensor.flatten(0, 1), group)  # A group of rollouts has only one.
        for index, (name, member) in enumerate(self._members.items()):
            if len(columns := (_roles(batch) == index).nonzero()[:, 0]):
                share = self._share(batch, name, columns, len(columns))
                yield member, member.without_history(select(share, None))

    def _share(self, batch: Any, name: str, columns: Tensor, size: int) -> Any:
        """Returns these columns in the member's own form, repeated up to `size`."""
        places, is_rollout = torch.arange(size, device=columns.device), isinstance(batch, Rollout)
        taken = columns[places % len(columns)] if len(columns) else 0 * places
        own = as_member(batch, name, self._tasks[name], Tensor.long)
        share = map_arrays(lambda tensor: tensor.index_select(int(is_rollout), taken), own)
        if not len(columns):  # Another member's column stands in, whose actions and returns must not count.
            for part in {"action", "reward", "discount"}.intersection(share._fields):
                getattr(share, part).zero_()
        if is_rollout:
            share.episode_step[:, len(columns) :] = -1
        return share

    def take_skipped(self) -> int:
        return max([member.take_skipped() for member in self._members.values()])

    def acting_arrays(self) -> Arrays:
        return joined({name: member.acting_arrays() for name, member in self._members.items()})

    def shared_arrays(self) -> Arrays:
        return joined({name: member.shared_arrays() for name, member in self._members.items()})

    def load_shared(self, arrays: Arrays) -> None:
        for name, member in self._members.items():
            member.load_shared(under(name, arrays))

    def state(self) -> State:
        members = {name: member.state() for name, member in self._members.items()}
        tensors = joined({name: own.pop("tensors") for name, own in members.items()})
        return {"tensors": tensors, "updates": self.updates, "members": members} | self._pool_state()

    def restore(self, state: State) -> None:
        self.updates, inherited = state["updates"], {INHERITED: True} if INHERITED in state else {}
        for name, member in self._members.items():
            member.restore(state["members"][name] | {"tensors": under(name, state["tensors"])} | inherited)
        self._restore_pool(state)


def _roles(batch: Any) -> Tensor:
    """Returns the index of the member in each column of a batch, or -1 where the pool plays.

    A column is one transition, one sequence or one agent's rollout.
    """
    role = batch.observation[ROLE]
    member, turn = (role[0] if isinstance(batch, Rollout) else role)[:, -2:].T
    return member.where(turn == 0, -1)
