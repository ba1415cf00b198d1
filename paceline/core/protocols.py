"""The contracts between actors, buffers and learners. docs/architecture.md shows how they fit together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol

import numpy as np

from paceline.core.data import Array, Chunk, Drawn, Observations, Rollout, State, Transitions, Weights
from paceline.core.reports import Collected

PolicyState = dict[str, np.ndarray]
"""What a policy remembers between steps. Each array has one row for each environment."""
NOISE = "noise"
"""The array of a policy's state that only exploring reads, so that a deployed policy has no need of it."""

Group = Drawn | Rollout[np.ndarray]
"""Several batches along a leading axis, which the learner trains on one after the other."""


class Explorer(NamedTuple):
    """What a policy needs to explore: a random generator, and a rank for each of its environments."""

    rng: np.random.Generator
    ranks: np.ndarray
    """Each environment's place among all of the run's environments, from 0 to 1."""

    @classmethod
    def mildest(cls, rng: np.random.Generator, envs: int) -> "Explorer":
        """Returns the explorer with which a trained policy samples its actions."""
        return cls(rng, np.ones(envs))


class Decision(NamedTuple):
    """What a policy chose in one step, for each of its environments."""

    action: np.ndarray
    extras: Observations
    """Arrays that are kept beside the actions, such as their log-probabilities."""
    state: PolicyState


class Policy(ABC):
    """Chooses actions for a vector of environments, and may carry state from one step to the next."""

    def load(self, weights: Weights) -> None:  # noqa: B027
        """Takes new weights, if the policy has any."""

    def move_to(self, device: str) -> str:
        """Returns the device that the policy runs on from now on, which is the CPU if it cannot move."""
        return "cpu"

    def initial_state(self, envs: int) -> PolicyState:
        return {}

    @abstractmethod
    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        """Explores if there is an `explorer`, and otherwise takes the best known actions.

        `first` marks the environments in which an episode begins. The policy must forget their state.
        """

    def explain(self, observation: Observations, state: PolicyState) -> dict[str, np.ndarray]:
        """Returns the `values` and the `probabilities` behind the policy's actions, if it has them."""
        return {}

    def prioritize(self, batch: Drawn) -> np.ndarray:
        """Returns the first priorities of new transitions. NaN stands for the highest priority so far."""
        return np.full(len(batch.reward), np.nan)


Prioritize = Callable[[Drawn], np.ndarray]
"""What a writer may ask of an actor's policy, or of its link to a policy server: first priorities."""


class Writer(Protocol):
    """Turns an actor's rollouts into the data that its algorithm's store takes."""

    def write(self, rollout: Rollout[np.ndarray]) -> Transitions | Rollout[np.ndarray]: ...

    def count_steps(self, data: Transitions | Rollout[np.ndarray]) -> int:
        """Returns how many steps this data adds to a store. Sequences overlap, so each counts in part."""
        return data.size

    def state(self) -> State | None:
        return None

    def restore(self, state: State) -> None:
        return None


class Store(Protocol):
    """Holds the actors' chunks until the learner uses them. A store never blocks."""

    def add(self, chunk: Chunk) -> int | None:
        """Adds a chunk. A replay store returns how many transitions it then holds, and others None."""


class FeedUsage(NamedTuple):
    """What one call to the learner took from its feed."""

    consumed: int
    """The number of samples that count against the rate limiter."""
    dropped: int = 0
    """The number of steps that were dropped for being too old to train on."""
    policy_lag: float | None = None
    """The mean number of updates between collecting these steps and training on them, if it is known."""


class PeerLink(Protocol):
    """What a feed needs of the learners that share each update. All of them must make the same calls."""

    rank: int
    count: int

    def minimum(self, values: np.ndarray) -> np.ndarray:
        """Returns the least of all the learners' values, element by element."""

    def scatter(self, shares: Sequence[bytes]) -> bytes:
        """Deals out the first learner's equally long `shares`. If that has none, every learner gets b""."""


class Feed(Protocol):
    """Gives the learner groups of batches, and takes their priorities back."""

    @property
    def local_stores(self) -> Sequence[Store]:
        """The stores that live in the learner's process. Actors send their chunks for these there."""

    def fetch(self) -> None:
        """Waits briefly for the data of one call to the learner."""

    def next_group(self, version: int, env_steps: int) -> Group | None:
        """Returns the next group, or None once the fetched data is used up.

        `version` is the number of updates that the learner has made.
        """

    def return_priorities(self, priorities: np.ndarray) -> None:
        """Takes the priorities [K, B] of the latest group."""

    def take_usage(self) -> FeedUsage: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Collector(Feed, Protocol):
    """A feed that steps a simulator of its own. Its groups and priorities are tensors on the device."""

    def serve(self, learner: "Learner", peers: PeerLink | None) -> None:
        """Acts with this learner's own module from now on. The simulator and any replay stay as they are."""

    def collect(self, env_steps: int) -> Collected:
        """Takes the steps for one call to the learner."""

    def close(self) -> None: ...


class Update(NamedTuple, Generic[Array]):
    """The metrics of one update and the batch's new priorities, as tensors still on the learner's device."""

    metrics: dict[str, Array]
    priorities: Array | None = None


class Learner(Protocol):
    """What the platform may ask of a learner. `TorchLearner` is the one kind, and says how it trains."""

    def acting_arrays(self) -> dict[str, np.ndarray]:
        """Returns a copy of the arrays that a policy loads."""

    def shared_arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays that a hub merges: those of every network, but no optimiser's.

        The names of the arrays that a policy loads begin with `model.`.
        """

    def load_shared(self, arrays: dict[str, np.ndarray]) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...
