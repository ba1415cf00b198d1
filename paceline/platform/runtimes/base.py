"""The interface through which the training loop drives a runtime."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Protocol, TypeVar, TypeVarTuple

from paceline.buffers.limiter import RateLimiter
from paceline.core.data import State, Weights
from paceline.core.reports import RuntimeStatus, Starts, WorkerReport
from paceline.platform.runtimes.shard import Shard

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class WorkerLost(Exception):
    """The worker that was called is being replaced or is busy, so the call can be tried again later."""


class Evaluates(Protocol):
    """A source of weights that can also evaluate them: a runtime, or a hub."""

    def evaluate(self, weights: Weights | None, starts: Starts) -> None:
        """Begins an evaluation, replacing any that is under way. The result is an `Evaluated` report."""

    def weights(self) -> Weights:
        """Returns the latest weights. May raise `WorkerLost`."""


class Runtime(Evaluates, Protocol):
    """Runs the actors, the shards, the learner and the evaluator of one training run."""

    limiter: RateLimiter
    in_environment: bool
    """Whether the calling thread is running environments, whose interruption cannot harm the learner."""

    @property
    def mid_work(self) -> bool:
        """Whether `advance` has left a rollout or a group half done, for its next call to go on with."""

    def start(self, state: State | None, env_steps: int) -> None:
        """Builds the workers, from a saved `state` if there is one. Returns once the shards take calls."""

    def refill(self, stored: int) -> None:
        """Tells the limiter that replay now holds `stored` transitions."""

    def weigh(self, reward_weights: Sequence[float]) -> None:
        """Sets the weights of the reward and of each limited cost, for the groups that begin from now on."""

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        """Works for a moment, and returns what the workers reported.

        No new rollout starts once the rollouts under way cover `steps_wanted`.
        """

    def take_reports(self) -> list[WorkerReport]:
        """Returns what has been reported since `advance`, and does no work."""

    @property
    def settled(self) -> bool:
        """Whether no rollout or update is under way, and the rate limiter asks for no more updates."""

    def halt(self) -> None:
        """Begins no more rollouts or updates. Evaluating and saving still work."""

    def snapshot(self) -> tuple[State, Weights]:
        """Returns what a checkpoint holds, apart from replay. May raise `WorkerLost`, like `ask_shard`."""

    def adopt(self, learner: State, leap: int) -> None:
        """Replaces the learner's state, and moves the count of steps by `leap`. May raise `WorkerLost`."""

    def recent_snapshot(self) -> tuple[State, Weights] | None:
        """Returns a snapshot that is at most a few seconds old without waiting, or None if there is none."""

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Calls a method of one shard. `Shard.save_result` may be called from any thread."""

    def status(self) -> RuntimeStatus: ...

    def close(self) -> None: ...
