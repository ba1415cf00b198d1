"""The agent that `paceline.load` returns."""

import copy
from collections import deque
from typing import Any

import numpy as np

from paceline.core.data import Observations, concatenate, map_arrays
from paceline.core.errors import UsageError
from paceline.core.protocols import Explorer, Policy, PolicyState, StatelessPolicy
from paceline.core.recurrence import STATE, describe_previous
from paceline.core.stateless import as_policy
from paceline.core.task import PREVIOUS, Field
from paceline.envs.nested_spaces import assemble
from paceline.envs.spaces import Codec
from paceline.platform.deploy.observations import encode_checked

LACKING = {
    "values": "Only Rainbow has them, and A3C and PPO without a centralised critic or a hub",
    "probabilities": "A3C and PPO have them, for discrete actions. Rainbow has agent.values",
}


class Agent:
    """A trained policy that takes the environment's own observations, and returns its own actions."""

    def __init__(
        self,
        policy: Policy | StatelessPolicy,
        codec: Codec,
        frame_stack: int,
        previous: Field | None = None,
        saturating: bool = False,
        seed: int | None = None,
    ) -> None:
        """`previous` is the field in which a recurrent policy gets its previous action and reward."""
        self._given, self._policy = policy, as_policy(policy)
        self._codec, self._frame_stack, self._previous = codec, frame_stack, previous
        self._saturating, self._rng = saturating, np.random.default_rng(seed)
        self._action, self._starting = np.zeros(0), np.zeros(0, bool)
        self._state: PolicyState = {}
        self._frames: deque[Observations] = deque(maxlen=frame_stack)

    def act(self, observation: Any, *, reward: Any = None, info: Any = None, stochastic: bool = False) -> Any:
        """Returns the best action for one observation, or for each of a batch.

        With `stochastic`, it samples an action as it did in training. A recurrent agent also takes the
        `reward` of its previous action. Without it, it assumes a usual one. An environment that gives its
        action mask in `info` needs that passed on.
        """
        frame, single = encode_checked(self._codec, observation, self._saturating, info)
        first = self._remember(frame, reward)
        explorer = Explorer.mildest(self._rng, len(first)) if stochastic else None
        action, _, state = self._policy.step(concatenate(self._frames, axis=1), self._state, first, explorer)
        if not np.isfinite(action).all():
            raise UsageError("The observation is so large that the network overflows. Check its units.")
        self._action, self._state = action, state
        parts = self._codec.actions.decode_parts(action)
        return assemble(self._codec.actions.space, (part[0] if single else part for part in parts))

    def values(self, observation: Any, *, reward: Any = None, info: Any = None) -> np.ndarray:
        """Returns the expected return in your units: one for each action with Rainbow, and otherwise one."""
        return self._explain("values", observation, reward, info)

    def probabilities(self, observation: Any, *, reward: Any = None, info: Any = None) -> np.ndarray:
        """Returns each discrete action's probability. Those of several choices stand side by side."""
        return self._explain("probabilities", observation, reward, info)

    def _explain(self, what: str, observation: Any, reward: Any, info: Any) -> np.ndarray:
        """Looks at the observation with a copy of the agent's memory, so that `act` can still take it."""
        from paceline.learners.common.policy import TorchPolicy
        from paceline.learners.common.recurrent.policy import RecurrentPolicy

        frame, single = encode_checked(self._codec, observation, self._saturating, info)
        twin, policy = copy.copy(self), self._given
        twin._frames = copy.deepcopy(self._frames)
        twin._remember(frame, reward)
        seen = concatenate(twin._frames, axis=1)
        if isinstance(policy, RecurrentPolicy):
            seen, policy = policy.encode(seen, twin._state[STATE])[0], policy.head
        found = policy.explain_choice(policy.inputs(seen)) if isinstance(policy, TorchPolicy) else {}
        if what not in found:
            raise UsageError(f"This agent has no {what}. {LACKING[what]}.")
        return found[what].numpy()[0 if single else ...]

    def reset(self, rows: Any = None) -> None:
        """Forgets the earlier steps. Call it when an episode begins, if the run remembers any.

        `rows`, a mask or a list of indices, limits that to some rows of a batch.
        """
        if rows is None or not self._frames:
            self._frames.clear()
            return
        try:
            self._starting[rows] = True
        except IndexError:
            raise UsageError(
                f"rows should be a mask or indices for a batch of {len(self._starting)}."
            ) from None

    def _remember(self, frame: Observations, reward: Any) -> np.ndarray:
        """Adds a frame to the stack, and returns the mask of the rows whose episode begins with it."""
        count, fresh = _batch_size(frame), not self._frames
        if not fresh and count != len(self._starting) and (self._frame_stack > 1 or self._state):
            raise UsageError("The agent remembers the steps of a batch of another size. Call reset() first.")
        if fresh or count != len(self._starting):
            self._starting, self._state = np.ones(count, bool), self._policy.initial_state(count)
        first = self._starting
        if self._previous:
            frame[PREVIOUS] = np.zeros((count, *self._previous.shape), np.float32)
            if not first.all():
                frame[PREVIOUS][~first] = describe_previous(self._action, _rewards(reward, count))[~first]
        self._frames.extend(map_arrays(np.copy, frame) for _ in range(self._frame_stack if fresh else 1))
        for earlier in self._frames if first.any() else ():
            for name, array in earlier.items():
                array[first] = frame[name][first]
        self._starting = np.zeros(count, bool)
        return first


def _rewards(reward: Any, count: int) -> np.ndarray:
    try:
        rewards = np.broadcast_to(np.ravel(np.array(reward, float)), count)  # None becomes NaN.
        return np.where(np.isfinite(rewards), rewards, np.nan)
    except (TypeError, ValueError):
        raise UsageError(
            f"reward should be one number, or one for each of the {count} observations."
        ) from None


def _batch_size(observations: Observations) -> int:
    return len(next(iter(observations.values())))
