"""The agent that `paceline.load` returns."""

from typing import Any

import numpy as np

from paceline.actors.acting import Acting, ActingState
from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.core.protocols import Explorer
from paceline.core.task import PREVIOUS
from paceline.envs.given_observations import encode_checked
from paceline.envs.nested_spaces import assemble
from paceline.envs.spaces import Codec

LACKING = {
    "values": "Only Rainbow has them, and A3C and PPO off a hub, if their critic takes what the policy does",
    "probabilities": "A3C and PPO have them, for discrete actions. Rainbow has agent.values",
}


class Agent:
    """A trained policy that takes the environment's own observations, and returns its own actions."""

    def __init__(self, acting: Acting, codec: Codec, saturating: bool, seed: int | None) -> None:
        self._acting, self._codec = acting, codec
        self._saturating, self._rng = saturating, np.random.default_rng(seed)
        self._state: ActingState | None = None

    def act(self, observation: Any, *, reward: Any = None, info: Any = None, stochastic: bool = False) -> Any:
        """Returns the best action for one observation, or for each of a batch.

        With `stochastic`, it samples an action as it did in training. A recurrent agent also takes the
        `reward` of its previous action. Without it, it assumes a usual one. An environment that gives its
        action mask in `info` needs that passed on.
        """
        frame, single = encode_checked(self._codec, observation, self._saturating, info)
        rewards, state = self._context(frame, reward)
        explorer = Explorer.mildest(self._rng, len(rewards)) if stochastic else None
        action, state = self._acting.step(frame, rewards, state, explorer)
        if not np.isfinite(action).all():
            raise UsageError("The observation is so large that the network overflows. Check its units.")
        self._state = state
        parts = self._codec.actions.decode_parts(action)
        return assemble(self._codec.actions.space, (part[0] if single else part for part in parts))

    def values(self, observation: Any, *, reward: Any = None, info: Any = None) -> np.ndarray:
        """Returns the expected return in your units: one for each action with Rainbow, and otherwise one."""
        return self._explain("values", observation, reward, info)

    def probabilities(self, observation: Any, *, reward: Any = None, info: Any = None) -> np.ndarray:
        """Returns each discrete action's probability. Those of several choices stand side by side."""
        return self._explain("probabilities", observation, reward, info)

    def _explain(self, what: str, observation: Any, reward: Any, info: Any) -> np.ndarray:
        frame, single = encode_checked(self._codec, observation, self._saturating, info)
        rewards, state = self._context(frame, reward)
        found = self._acting.policy.explain(self._acting.observe(frame, rewards, state), state.policy)
        if what not in found:
            raise UsageError(f"This agent has no {what}. {LACKING[what]}.")
        return found[what][0 if single else ...]

    def reset(self, rows: Any = None) -> None:
        """Forgets the earlier steps. Call it when an episode begins, if the run remembers any.

        `rows`, a mask or a list of indices, limits that to some rows of a batch.
        """
        if rows is None or self._state is None:
            self._state = None
            return
        begun = self._state.begun
        try:
            begun[rows] = False
        except IndexError:
            raise UsageError(f"rows should be a mask or indices for a batch of {len(begun)}.") from None

    def _context(self, frame: Observations, reward: Any) -> tuple[np.ndarray, ActingState]:
        """Returns the rewards and the state that go with a batch of frames."""
        count, state = len(next(iter(frame.values()))), self._state
        if state is None or len(state.begun) != count:
            if state and state.remembers:
                raise UsageError(
                    "The agent remembers the steps of a batch of another size. Call reset() first."
                )
            state = self._acting.initial_state(count)
        is_read = PREVIOUS in self._acting.task.fields and state.begun.any()
        try:
            return np.full(count, np.array(reward if is_read else None, float).ravel()), state  # None is NaN.
        except (TypeError, ValueError):
            raise UsageError(
                f"reward should be one number, or one for each of the {count} observations."
            ) from None
