"""The contracts between the pieces. docs/architecture.md shows how they fit together."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from paceline.core.data import Batch, Observations, Rollout, State, Transitions, Weights


class Explorer(NamedTuple):
    """Which share of the run's environments a collecting policy serves, and its random stream."""

    rng: np.random.Generator
    ranks: np.ndarray
    """Each environment's place among all of the run's, from 0 to 1."""


class Policy(Protocol):
    def load(self, weights: Weights) -> None: ...

    def act(self, observation: Observations) -> np.ndarray:
        """The best known action for each observation."""

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        """Actions to collect with, and extras to keep beside them."""

    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        """First priorities. Called only for algorithms whose `ReplayNeeds` ask for them."""


class Writer(Protocol):
    """Turns an actor's rollouts into the data that its algorithm's store takes."""

    def write(self, rollout: Rollout[np.ndarray]) -> Transitions | Rollout[np.ndarray]: ...

    def state(self) -> State | None: ...

    def restore(self, state: State) -> None: ...


class Update(NamedTuple):
    """The result of one update, as tensors still on the learner's device."""

    metrics: dict[str, Any]
    priorities: Any = None


class Learner(Protocol):
    updates: int

    def prepare(self, group: Any, env_steps: int) -> None:
        """Look at a group of batches before training on them: for running statistics and schedules.

        Images of bytes are left out, since on a GPU they arrive while the updates run.
        """

    def phase(self) -> Hashable | None:
        """Updates of equal phase run the same operations, so one can be recorded. None: never record."""

    def update(self, batch: Any) -> Update: ...

    def take_skipped(self) -> int:
        """How many updates had a non-finite gradient, and were not applied, since the last call."""

    def acting_arrays(self) -> dict[str, np.ndarray]:
        """A copy of what a policy loads."""

    def shared_arrays(self) -> dict[str, np.ndarray]:
        """What a hub merges: every network, with what a policy loads under `model.`, but no optimiser."""

    def load_shared(self, arrays: dict[str, np.ndarray]) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...
