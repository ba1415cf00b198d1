"""One step of acting, as a pure function, for actors, loaded agents and exported files alike.

A step is `observe`, which turns a frame into what the networks see, and then the policy's `decide`. An actor
makes the two calls itself, because it records what was seen, and its policy may run in another process.
"""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from paceline.core.data import Observations
from paceline.core.protocols import NOISE, Decision, Explorer, Policy, PolicyState
from paceline.core.task import PREVIOUS, Task
from paceline.envs.array_ops import AnyArray, cast

LARGEST = float(np.finfo(np.float32).max)


class ActingState(NamedTuple):
    """All that one step leaves for the next. Zeros begin an episode.

    Every array has a row for each environment, so `concatenate` and `select` batch and split states.
    """

    begun: AnyArray
    """Marks the rows whose episode is under way. What the others hold is ignored."""
    frames: Observations
    """The stacks that were acted on, or nothing if frames are not stacked."""
    action: AnyArray
    policy: PolicyState

    @property
    def remembers(self) -> bool:
        """Whether earlier steps decide the next action. Noise that is held for exploring does not count."""
        return bool(self.frames or self.policy.keys() - {NOISE})


class Acting(NamedTuple):
    """A policy together with the frame stacks and the previous step that its task asks for."""

    policy: Policy
    task: Task
    xp: ModuleType = np

    def initial_state(self, rows: int) -> ActingState:
        task = self.task
        fields = task.fields if task.frame_stack > 1 else {}
        frames = {name: np.zeros((rows, *task.stacked_shape(name)), f.dtype) for name, f in fields.items()}
        action = np.zeros((rows, math.prod(task.action_shape)), np.float32)
        return ActingState(np.zeros(rows, bool), frames, action, self.policy.initial_state(rows))

    def step(
        self,
        observation: Observations,
        reward: AnyArray,
        state: ActingState,
        explorer: Explorer | None = None,
    ) -> tuple[AnyArray, ActingState]:
        """Takes one encoded frame and the last action's reward. Returns the action and the next state."""
        decision, after = self.decide(self.observe(observation, reward, state), state, explorer)
        return decision.action, after

    def decide(
        self, seen: Observations, state: ActingState, explorer: Explorer | None
    ) -> tuple[Decision, ActingState]:
        first = ~state.begun
        action, _, memory = decision = self.policy.decide(seen, state.policy, first, explorer)
        columns = cast(self.xp, action.reshape(state.action.shape), np.float32)
        return decision, ActingState(state.begun | first, seen if state.frames else {}, columns, memory)

    def observe(self, observation: Observations, reward: AnyArray, state: ActingState) -> Observations:
        previous = describe_previous(state.action, reward, self.xp) if PREVIOUS in self.task.fields else None
        return observe(observation, previous, state.frames, ~state.begun, self.xp)


def observe(
    frame: Observations, previous: AnyArray, before: Observations, first: AnyArray, xp: ModuleType = np
) -> Observations:
    """Returns a frame, with its `previous` step unless that is None, as the newest of any stacks `before`.

    `first` marks the rows in which an episode begins, or is None. They have no previous step, and their
    stacks are filled with the frame.
    """
    if previous is not None:
        frame = frame | {PREVIOUS: previous if first is None else xp.where(first[:, None], 0, previous)}
    if not before:
        return frame
    seen = {}
    for name, newest in frame.items():
        seen[name] = stacks = xp.concatenate([before[name][:, newest.shape[1] :], newest], axis=1)
        if first is not None:
            stacks[first] = xp.concatenate([newest[first]] * (stacks.shape[1] // newest.shape[1]), axis=1)
    return seen


def describe_previous(action: AnyArray, reward: AnyArray, xp: ModuleType = np) -> AnyArray:
    """Returns the `PREVIOUS` field [E, ...]: the action, the reward, whether that is known, and a 1.

    A reward that is NaN, or too large for float32, is unknown.
    """
    reward = reward[:, None]
    known = abs(reward) <= LARGEST
    columns = action.reshape(action.shape[0], -1), xp.where(known, reward, 0), known, xp.ones_like(known)
    return xp.concatenate([cast(xp, column, np.float32) for column in columns], axis=1)
