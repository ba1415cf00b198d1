"""What a run asks of its runtime."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar, TypeVarTuple

from paceline.buffers.limiter import RateLimiter
from paceline.core.data import State, Weights
from paceline.core.reports import RuntimeStatus, WorkerReport
from paceline.platform.runtimes.shard import Shard

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class WorkerLost(Exception):
    """The worker that held what was asked for is down. It is being replaced, so ask again later."""


class Evaluates(Protocol):
    """Has weights, and can evaluate them."""

    @property
    def evaluating(self) -> bool: ...

    def evaluate(self, weights: Weights | None, seed: int) -> None:
        """Begins an evaluation, in place of any under way. Its result comes as an `Evaluated` report."""

    def weights(self) -> Weights:
        """Returns the latest weights. May raise `WorkerLost`."""


class Runtime(Evaluates, Protocol):
    limiter: RateLimiter

    def start(self, state: State | None, env_steps: int) -> None:
        """Build the pieces, from a saved `state` if given. On return the shards take calls."""

    def refill(self, stored: int) -> None:
        """Tells the limiter that replay now holds `stored` transitions."""

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        """Do a moment's work. No new rollout starts once those under way cover `steps_wanted`."""

    def take_reports(self) -> list[WorkerReport]:
        """Returns what has been reported since `advance`, and does no work."""

    @property
    def settled(self) -> bool:
        """No rollout or update is under way, and none is owed."""

    def halt(self) -> None:
        """Begins no more rollouts or updates. Evaluating and saving still work."""

    def snapshot(self) -> tuple[State, Weights]:
        """Returns what a checkpoint holds, apart from replay. May raise `WorkerLost`, like `ask_shard`."""

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Calls a shard. Any thread may ask for `Shard.save_result`."""

    def status(self) -> RuntimeStatus: ...

    def close(self) -> None: ...
