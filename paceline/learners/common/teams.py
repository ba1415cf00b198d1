"""The learner of a team, which trains each policy on its own agents' steps and keeps the opponents."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.algorithm import Algorithm
from paceline.core.data import INHERITED, Rollout, State, map_arrays
from paceline.core.errors import UsageError
from paceline.core.protocols import Learner, Update
from paceline.core.seeding import derive_seed
from paceline.core.task import ROLE, Task
from paceline.core.teams import POOL_SIZE, joined, under
from paceline.learners.common.learner import TorchLearner, next_update
from paceline.learners.common.tensors import TensorBatch

Arrays = dict[str, np.ndarray]


def learner_for(algo: Algorithm, task: Task, seed: int, device: str) -> Learner:
    return TeamLearner(algo, task, seed, device) if task.members else algo.make_learner(task, seed, device)


class OpponentPool:
    """Weights from evenly spaced updates. A full pool drops every other one, so it always spans the run."""

    def __init__(self) -> None:
        self.weights: list[Arrays] = []
        self.spacing = 1

    def is_due(self, updates: int) -> bool:
        return updates >= len(self.weights) * self.spacing

    def add(self, arrays: Arrays) -> None:
        if len(self.weights) == POOL_SIZE:
            self.weights, self.spacing = self.weights[::2], 2 * self.spacing
        self.weights.append(arrays)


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
        self._pool = OpponentPool() if algo.opponents else None

    def prepare(self, group: TensorBatch, env_steps: int) -> None:
        if self._pool and self._pool.is_due(self.updates):
            self._pool.add(self._current_arrays())
        for _, member, share, _ in self._shares(_as_one_batch(group)):
            member.prepare(map_arrays(lambda tensor: tensor[None], share), env_steps)

    def update(self, batch: TensorBatch) -> Update[Tensor]:
        metrics, priorities = dict[str, Tensor](), None
        for name, member, share, rows in self._shares(batch):
            update = next_update(member, share)
            metrics |= {f"{name}.{key}": value for key, value in update.metrics.items()}
            if update.priorities is not None:
                priorities = torch.full_like(batch.reward, math.nan) if priorities is None else priorities
                priorities[rows] = update.priorities
        return Update(metrics, priorities)

    def after_group(self, group: TensorBatch) -> None:
        for _, member, share, _ in self._shares(_as_one_batch(group)):
            member.after_group(map_arrays(lambda tensor: tensor[None], share))

    def _shares(self, batch: Any) -> Iterator[tuple[str, TorchLearner, Any, Tensor]]:
        """Yields each member that has any rows of a batch, or any columns of a rollout, with those."""
        role = batch.observation[ROLE][..., -2:]
        role, axis = (role[0], 1) if isinstance(batch, Rollout) else (role, 0)
        for index, (name, task) in enumerate(self._tasks.items()):
            if len(rows := ((role[:, 0] == index) & (role[:, 1] == 0)).nonzero().squeeze(1)):
                action = batch.action[..., : math.prod(task.action_shape)].reshape(
                    batch.reward.shape + task.action_shape
                )
                own = batch._replace(
                    observation=under(name, batch.observation),
                    next_observation=under(name, batch.next_observation),
                    action=action.long() if task.discrete else action,
                )
                yield (
                    name,
                    self._members[name],
                    map_arrays(partial(torch.index_select, dim=axis, index=rows), own),
                    rows,
                )

    def take_skipped(self) -> int:
        return max([member.take_skipped() for member in self._members.values()])

    def acting_arrays(self) -> Arrays:
        pool = enumerate(self._pool.weights if self._pool else [])
        return self._current_arrays() | joined({f"pool{i}": arrays for i, arrays in pool})

    def _current_arrays(self) -> Arrays:
        return joined({name: member.acting_arrays() for name, member in self._members.items()})

    def shared_arrays(self) -> Arrays:
        return joined({name: member.shared_arrays() for name, member in self._members.items()})

    def load_shared(self, arrays: Arrays) -> None:
        for name, member in self._members.items():
            member.load_shared(under(name, arrays))

    def state(self) -> State:
        members = {name: member.state() for name, member in self._members.items()}
        tensors = joined({name: own.pop("tensors") for name, own in members.items()})
        pool = self._pool or OpponentPool()
        saved = {
            "spacing": pool.spacing,
            "weights": {str(i): arrays for i, arrays in enumerate(pool.weights)},
        }
        return {"tensors": tensors, "updates": self.updates, "members": members, "pool": saved}

    def restore(self, state: State) -> None:
        self.updates, inherited = state["updates"], {INHERITED: True} if INHERITED in state else {}
        for name, member in self._members.items():
            member.restore(state["members"][name] | {"tensors": under(name, state["tensors"])} | inherited)
        if self._pool:
            self._pool.spacing, weights = state["pool"]["spacing"], state["pool"]["weights"]
            self._pool.weights = [weights[str(i)] for i in range(len(weights))]


def _as_one_batch(group: TensorBatch) -> TensorBatch:
    """Joins a group's batches. A group of rollouts has only one."""
    return map_arrays(lambda tensor: tensor.flatten(0, 1), group)
