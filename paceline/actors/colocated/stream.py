"""Steps a batched simulator with a policy, and gives rollouts of tensors. No step waits for the device."""

import math
import time
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from paceline.actors.acting import describe_previous, observe
from paceline.actors.colocated.episodes import EpisodeTally, series_of
from paceline.actors.stream import MAX_FAULTS_IN_A_ROW
from paceline.core.data import Rollout, map_arrays
from paceline.core.errors import RunError
from paceline.core.protocols import Learner
from paceline.core.reports import Collected
from paceline.core.task import PREVIOUS, Task
from paceline.envs.batched.places import Place
from paceline.envs.batched.simulator import Simulator
from paceline.envs.nested_spaces import assemble, pick
from paceline.envs.spaces import Codec

Tensors = dict[str, Tensor]


class DevicePolicy(Protocol):
    """A policy that takes and gives tensors, and acts with a learner's own module."""

    def follow(self, learner: Learner) -> None: ...

    def acting(self, env_steps: int) -> AbstractContextManager[int]:
        """Returns the context in which to call `decide`, which gives the version of the weights."""

    def decide(self, observation: Tensors, first: Tensor) -> tuple[Tensor, Tensors]: ...


class StreamSettings(NamedTuple):
    """How a simulator's steps become rollouts."""

    task: Task
    codec: Codec
    length: int
    totals: tuple[str, ...] = ()
    clip_rewards: bool = False
    saturating: bool = False
    """Whether the policy can take an infinite observation."""
    costs: tuple[str, ...] = ()
    """The names of the costs that travel behind each reward."""


class _Row(NamedTuple):
    """One step of every copy, before its numbers have been checked."""

    observation: Tensors
    action: Tensor
    extras: Tensors
    reached: Tensors
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    lost: Tensor
    resetting: Tensor


class _TorchOn(ModuleType):
    """Stands for torch in a codec, and keeps the codec's constants on the device after their first use."""

    def __init__(self, device: str) -> None:
        super().__init__("torch")
        self._device, self._constants = device, dict[object, Tensor]()

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def asarray(self, array: np.ndarray) -> Tensor:
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = torch.tensor(array, device=self._device)
        return self._constants[key]


class TensorStream:
    """The counterpart of an actor, for a simulator in the learner's process."""

    def __init__(
        self, index: int, simulator: Simulator, policy: DevicePolicy, settings: StreamSettings, device: str
    ) -> None:
        self.index, self.simulator, self.policy, self._settings = index, simulator, policy, settings
        self._none = torch.zeros(simulator.count, dtype=torch.bool, device=device)
        self._place, self._xp = Place("torch", str(self._none.device)), _TorchOn(device)
        self._faults_in_a_row = 0

    def reset(self, seed: int) -> None:
        task, count, device = self._settings.task, self.simulator.count, self._none.device
        frame = self._encode(self.simulator.reset(seed, stagger=True))
        if previous := task.fields.get(PREVIOUS):
            frame[PREVIOUS] = torch.zeros((count, *previous.shape), device=device)
        self._observation, self._first = self._repeated(frame), ~self._none
        self._tally = EpisodeTally(count, self._settings.totals, self.simulator.staggered, device)

    def collect(self, env_steps: int) -> tuple[Rollout[Tensor], Tensor, Collected]:
        """Returns a rollout, the mask of its steps whose last observation is lost, and its metrics."""
        started = time.monotonic()
        with self.policy.acting(env_steps) as version:
            rows, numbers = zip(*(self._step() for _ in range(self._settings.length)), strict=True)
        steps: _Row = map_arrays(lambda *each: torch.stack(each), *rows)
        del rows
        # Nothing is bootstrapped from the observation that ends an episode, so it may be anything.
        bad = self._unusable(steps.observation) | (self._unusable(steps.reached) & ~steps.terminated)
        bad = (bad | ~steps.reward.isfinite()) & ~steps.resetting
        valid = ~(bad | steps.resetting)
        reward, report = steps.reward.where(valid, 0), Collected(self.index, version)
        ended = steps.terminated | steps.truncated
        lengths, report.episodes = self._tally.add(reward, ended, ~steps.resetting, numbers)
        reward = reward.clamp(-1, 1) if self._settings.clip_rewards else reward
        self._count(reward, valid, bad, report)
        if names := self._settings.costs:
            costs = [series_of(name, numbers, reward).nan_to_num(0, 0, 0) * valid for name in names]
            reward = torch.stack([reward, *costs], -1)
        rollout = Rollout(
            self._usable(steps.observation),
            steps.action,
            steps.extras,
            reward,
            self._usable(steps.reached),
            steps.terminated,
            steps.truncated,
            (lengths - 1).where(valid, -1),
        )
        report.busy_seconds = report.rollout_seconds = time.monotonic() - started
        return rollout, steps.lost, report

    def _step(self) -> tuple[_Row, Tensors]:
        seen, actions, take = self._observation, self._settings.codec.actions, self._place.take
        action, extras = self.policy.decide(self._usable(seen), self._first)
        step = self.simulator.step(assemble(actions.space, iter(actions.decode_parts(action, self._xp))))
        reward, terminated, truncated = take(step.reward).float(), take(step.terminated), take(step.truncated)
        lost, resetting = (self._none if mask is None else take(mask) for mask in (step.lost, step.resetting))
        self._first = terminated | truncated | resetting

        previous = describe_previous(action, reward, torch) if PREVIOUS in seen else None
        before: Any = seen if self._settings.task.frame_stack > 1 else {}
        reached: Any = observe(self._encode(step.reached), previous, before, None, torch)
        frame: Any = observe(self._encode(step.observation), previous, {}, self._first, torch)
        self._observation = self._where(self._first, self._repeated(frame), reached) if before else frame
        if step.lost is not None and (before or previous is not None):
            reached = self._where(lost, seen, reached)
        row = _Row(seen, action, extras, reached, reward, terminated, truncated, lost, resetting)
        return row, take(self.simulator.numbers(step))

    def _encode(self, observation: Any) -> Any:
        codec = self._settings.codec
        return codec.encode(
            [self._place.take(pick(observation, leaf.path)) for leaf in codec.leaves], self._xp
        )

    def _repeated(self, frame: Tensors) -> Tensors:
        return {name: torch.cat([one] * self._settings.task.frame_stack, 1) for name, one in frame.items()}

    def _where(self, rows: Tensor, marked: Tensors, others: Tensors) -> Tensors:
        return {name: self._place.where(rows, marked[name], other) for name, other in others.items()}

    def _usable(self, observation: Tensors) -> Tensors:
        """Zeroes the numbers that no network may see."""
        high = math.inf if self._settings.saturating else 0.0
        return {
            n: t.nan_to_num(0, high, -high) if t.is_floating_point() else t for n, t in observation.items()
        }

    def _unusable(self, observations: Tensors) -> Tensor:
        """Marks the steps [T, E] whose observation holds such a number."""
        found = self._none
        for floats in filter(torch.is_floating_point, observations.values()):
            found = found | (floats.isnan() if self._settings.saturating else ~floats.isfinite()).flatten(
                2
            ).any(2)
        return found

    def _count(self, reward: Tensor, valid: Tensor, bad: Tensor, report: Collected) -> None:
        extremes = reward.where(valid, math.inf).min(), reward.where(valid, -math.inf).max()
        steps, faults, low, high = torch.stack(
            [n.double() for n in (valid.sum(), bad.sum(), *extremes)]
        ).tolist()
        report.steps, report.reward_range = int(steps), (low, high) if steps else None
        source = f"simulator {self.index} gave a NaN or infinite observation or reward"
        report.faults = [f"a copy of {source}; the step was dropped"] * int(faults)
        # One copy cannot be reset from outside, so only a simulator that has failed as a whole ends the run.
        self._faults_in_a_row = self._faults_in_a_row + len(reward) if not steps else 0
        if self._faults_in_a_row >= MAX_FAULTS_IN_A_ROW:
            raise RunError(f"Every copy of {source} {MAX_FAULTS_IN_A_ROW} steps in a row. Fix the simulator.")
