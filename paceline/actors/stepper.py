"""The part of an actor that asks a policy for actions and steps the environments with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from paceline.actors.stream import StepStream
from paceline.core.data import Rollout, State, Weights
from paceline.core.protocols import Explorer, Policy


class Stepper(ABC):
    """Gives the rows of an actor's rollouts, one after the other."""

    streams: Sequence[StepStream]

    @property
    def under_way(self) -> bool:
        """Whether any action of the next row has already been asked for."""
        return False

    def load(self, weights: Weights) -> None:  # noqa: B027
        """Gives the policy these weights, unless a server runs it, which has these or newer ones."""

    @abstractmethod
    def step(self, seconds: float, last: bool) -> Rollout[np.ndarray] | None:
        """Returns the next row, or None if its actions take over `seconds`. A `last` row ends a rollout."""

    def end_rollout(self) -> None:  # noqa: B027
        """Forgets any actions that were asked for ahead, as the next rollout may have other weights."""


class LocalStepper(Stepper):
    """The `Stepper` whose policy runs in the actor's own process."""

    def __init__(self, stream: StepStream, policy: Policy, explorer: Explorer | None) -> None:
        self.streams = [stream]
        self._policy, self._explorer = policy, explorer
        self._policy_state = policy.initial_state(stream.size)

    def load(self, weights: Weights) -> None:
        self._policy.load(weights)

    def step(self, seconds: float = 0, last: bool = False) -> Rollout[np.ndarray]:
        (stream,) = self.streams
        action, extras, state = self._policy.decide(
            stream.observation, self._policy_state, stream.first, self._explorer
        )
        self._policy_state = stream.moves.unless_waiting(self._policy_state, state)
        return stream.step(action, extras)

    def state(self) -> State:
        assert self._explorer
        return {
            "rng": self._explorer.rng.bit_generator.state,
            "stream": self.streams[0].state(),
            **({"policy": self._policy_state} if self._policy_state else {}),
        }

    def restore(self, state: State) -> None:
        assert self._explorer
        self._explorer.rng.bit_generator.state = state["rng"]
        self.streams[0].restore(state["stream"])
        self._policy_state = state.get("policy", self._policy_state)
