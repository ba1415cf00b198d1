"""What a run asks of its runtime."""

from typing import Any, NamedTuple, Protocol

from paceline.buffers.limiter import RateLimiter
from paceline.core.data import State, Weights
from paceline.core.reports import Report


class WorkerLost(Exception):
    """The worker that held what was asked for is down. It is being replaced, so ask again later."""


class WorkerStatus(NamedTuple):
    name: str
    node: str | None
    restarts: int
    seen: float | None
    """When it last answered, by `time.time`."""


class Gauges(NamedTuple):
    actors: int
    """How many are running."""
    stored: int
    """Transitions in replay."""
    workers: list[WorkerStatus]


class Runtime(Protocol):
    limiter: RateLimiter

    def start(self, state: State | None, env_steps: int) -> None:
        """Build the pieces, from a saved `state` if given. On return the shards take calls."""

    def advance(self, env_steps: int, steps_wanted: float) -> list[Report]:
        """Do a moment's work. No new rollout starts once those under way cover `steps_wanted`."""

    @property
    def settled(self) -> bool:
        """No rollout or update is under way, and none is owed."""

    @property
    def evaluating(self) -> bool: ...

    def evaluate(self, weights: Weights, seed: int) -> None:
        """Begin an evaluation, in place of any under way. `advance` reports its result."""

    def weights(self) -> Weights:
        """The learner's latest. May raise `WorkerLost`, like `state` and `ask_shard`."""

    def state(self) -> State: ...

    def ask_shard(self, index: int, method: str, *arguments: Any) -> Any:
        """Call a method of `Replay` and wait for its result."""

    def gauges(self) -> Gauges: ...

    def close(self) -> None: ...
