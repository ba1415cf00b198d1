"""Replay on a learner's device: n-step returns, and the ring that holds them."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.core.algorithm import MIN_PRIORITY
from paceline.core.data import Batch, Rollout, Rows, State, Transitions, leaves_of, map_arrays, select
from paceline.core.errors import UsageError
from paceline.core.task import Task


class NStepReturns:
    """Turns rollouts into transitions. The last n - 1 steps wait for the rollout that completes them."""

    def __init__(self, n_step: int, gamma: float) -> None:
        self._n_step, self._gamma = n_step, gamma
        self._tail: Rollout[Tensor] | None = None

    def write(self, rollout: Rollout[Tensor]) -> Batch[Tensor]:
        window = rollout._replace(extras={})
        if self._tail:
            window = map_arrays(lambda *parts: torch.cat(parts), self._tail, window)
        complete = max(0, len(window.reward) - self._n_step + 1)
        self._tail = select(window, slice(complete, None)) if self._n_step > 1 else None
        valid = window.episode_step >= 0
        cut = window.terminated | window.truncated
        cut[:-1] |= ~valid[1:]
        first, env = valid[:complete].nonzero(as_tuple=True)  # The host learns only their number.
        last, reward = first, window.reward[first, env]
        for k in range(1, self._n_step):
            goes_on = ~cut[last, env]
            last = last + goes_on
            counts = goes_on.view(-1, *[1] * (reward.dim() - 1))  # Costs may follow each reward.
            reward = reward + self._gamma**k * counts * window.reward[last, env]
        return Batch(
            {name: frames[first, env] for name, frames in window.observation.items()},
            window.action[first, env],
            reward,
            self._gamma ** (last - first + 1) * ~window.terminated[last, env],
            {name: frames[last, env] for name, frames in window.next_observation.items()},
            torch.ones(len(reward), device=reward.device),
        )


class DeviceReplay:
    """A ring of whole transitions, drawn in proportion to their mass: their priority to the `exponent`.

    It has the methods by which a `Shard` saves and loads its replay, which a second thread may call.
    """

    short_of_memory = False

    def __init__(
        self, task: Task, capacity: int, exponent: float, seed: int, device: str, costs: int = 0
    ) -> None:
        """`costs` is the number of those that are stored behind each reward."""
        self._capacity, self._exponent, self._device = capacity, exponent, device
        self._generator = torch.Generator(device).manual_seed(seed)
        self._lock, self._next_key = threading.Lock(), 0

        def ring(*shape: int, dtype: str = "float32") -> Tensor:
            return torch.empty((capacity, *shape), dtype=getattr(torch, dtype), device=device)

        def observations() -> dict[str, Tensor]:
            return {name: ring(*task.stacked_shape(name), dtype=f.dtype) for name, f in task.fields.items()}

        try:
            # Each transition's mass takes the place of its weight.
            reward = ring(1 + costs) if costs else ring()
            self._rows = Batch(observations(), ring(task.actions), reward, ring(), observations(), ring())
        except RuntimeError:
            raise UsageError(
                f"Replay needs {capacity * task.sample_bytes / 1e9:,.1f} GB on the learner's device, which "
                "has less free. Lower replay.capacity."
            ) from None
        self._max_mass = torch.ones((), device=device)

    @property
    def size(self) -> int:
        return min(self._next_key, self._capacity)

    def add(self, transitions: Batch[Tensor]) -> None:
        """Gives the transitions the highest mass so far."""
        self._append(transitions._replace(weight=self._max_mass.expand(len(transitions.weight))))

    def sample(self, batches: int, draws: int, beta: float) -> Batch[Tensor]:
        """Returns a group [batches, draws, ...], in which each batch's largest weight is 1."""
        shape, device = (batches, draws), self._device
        if self._exponent:
            sums = self._rows.weight[: self.size].cumsum(0, dtype=torch.float64)
            shares = torch.rand(shape, generator=self._generator, dtype=torch.float64, device=device)
            slots = torch.searchsorted(sums, shares * sums[-1])
        else:
            slots = torch.randint(self.size, shape, generator=self._generator, device=device)
        self._drawn = slots.flatten()
        group = map_arrays(lambda ring: ring.index_select(0, self._drawn).unflatten(0, shape), self._rows)
        return group._replace(weight=(group.weight.amin(1, keepdim=True) / group.weight) ** beta)

    def update_priorities(self, priorities: Tensor) -> None:
        """Takes those of the latest group, except any that is not finite."""
        if self._exponent:
            masses, priorities = self._rows.weight, priorities.flatten()
            new = priorities.clamp(min=MIN_PRIORITY).pow(self._exponent)
            new = new.where(priorities.isfinite(), masses[self._drawn])
            # Of a row that was drawn twice, plain indexing would keep either value by chance.
            masses.scatter_reduce_(0, self._drawn, new, "amax", include_self=False)
            self._max_mass = self._max_mass.maximum(new.max())

    def state(self) -> State:
        return {"first_key": self._next_key - self.size}

    def masses(self) -> np.ndarray:
        """Returns a copy of every stored transition's mass, oldest first."""
        return self._copier(self._next_key - self.size, self._next_key)(self._rows.weight)

    def read(self, first_key: int, end_key: int) -> tuple[int, Transitions]:
        """Returns the first key of this range that is still stored, and the transitions from there on."""
        with self._lock:
            first_key = min(end_key, max(first_key, self._next_key - self.size))
            rows = map_arrays(self._copier(first_key, end_key), self._rows)
        seen, following = rows.observation, rows.next_observation
        ids = np.arange(2 * len(rows.weight))  # Each stack of frames is saved as if it were one frame.
        own, next_own = ids.reshape(2, -1, 1)
        frames = {name: np.concatenate([seen[name], following[name]]) for name in seen}
        saved = Rows(own, rows.action, rows.reward, rows.discount, next_own, rows.weight)
        return first_key, Transitions(saved, ids, frames)

    def restore(self, state: State) -> None:
        self._next_key = 0

    def put_back(self, first_key: int, piece: Transitions) -> None:
        self.adopt(piece, "")

    def adopt(self, piece: Transitions, sender: str) -> None:
        """Adds transitions that `read` returned, keeping their masses."""
        if piece.size:
            arrays = piece.unpack()._replace(weight=piece.rows.priority.astype(np.float32))
            transitions: Any = map_arrays(lambda array: torch.tensor(array, device=self._device), arrays)
            self._max_mass = self._max_mass.maximum(transitions.weight.max())
            self._append(transitions)

    def _append(self, transitions: Batch[Tensor]) -> None:
        count = min(len(transitions.weight), self._capacity)
        with self._lock:
            slots = self._slots(self._next_key, self._next_key + count)
            for ring, new in zip(leaves_of(self._rows), leaves_of(transitions), strict=True):
                ring.index_copy_(0, slots, new[len(new) - count :])
            self._next_key += count

    def _copier(self, first_key: int, end_key: int) -> Callable[[Tensor], np.ndarray]:
        slots = self._slots(first_key, end_key)
        return lambda ring: ring.index_select(0, slots).numpy(force=True)

    def _slots(self, first_key: int, end_key: int) -> Tensor:
        return torch.arange(first_key, end_key, device=self._device) % self._capacity
