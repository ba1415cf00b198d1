"""What the scheduler needs from a cluster and from its workers, whether they are Ray's or simulated."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from paceline.buffers.layout import ShardSettings
from paceline.core.data import Chunk, State, Weights
from paceline.core.protocols import Store
from paceline.core.reports import Collected, Notice, Played, Playing, Served, Starts, Trained
from paceline.platform.runtimes.base import Arguments, Result
from paceline.platform.runtimes.shard import Shard

if TYPE_CHECKING:  # A shard imports this module too, and has no use for environments.
    from paceline.actors.central.wire import ServerAddress
    from paceline.platform.runtimes.actor_factory import ActorFactory
    from paceline.platform.runtimes.factories import EvaluationFactory, LearnerFactory, ServerFactory

Kind = TypeVar("Kind")
Value = TypeVar("Value")
Kind_co = TypeVar("Kind_co", covariant=True)


@dataclass(frozen=True)
class Handle(Generic[Kind_co]):
    """A cluster's address of one worker process. Its type says which methods the worker has."""

    address: object


@dataclass(frozen=True)
class Shared(Generic[Kind_co]):
    """A cluster's reference to a value, which only the workers that need the value fetch."""

    reference: object


Stores = list[Handle[Store] | None]
"""The workers that take chunks, with None in place of any that is down."""


class Publication(NamedTuple):
    """One version of the weights, as the learner offers it to the actors."""

    version: int
    weights: Shared[Weights]


class Grant(NamedTuple):
    """An actor's permission to collect."""

    chunks: int
    """The most chunks that the actor may finish, counting one that it has already begun."""
    seconds: float
    """After this time the actor answers, even in the middle of a chunk."""
    publication: Publication | None
    """Newer weights than the actor has reported, if there are any."""
    stores: Shared[Stores] | None
    """The workers that take chunks, if they have changed since the last grant."""
    pace: float
    """The seconds that a typical actor takes for a rollout, or infinity unless actors wait for each other."""
    server: "ServerAddress | None" = None
    """The policy server to ask for actions, if the run has any that is up."""
    env_steps: int = 0
    """The run's step count, which drives the curriculum."""


class GrantResult(NamedTuple):
    """What an actor did with a grant."""

    delivered: list[Collected]
    """One report for each chunk whose store has answered or died since the last result."""
    version: int | None
    """The version of the actor's weights, or None if it has none yet."""
    busy_seconds: float
    mid_chunk: bool = False
    blocked: bool = False
    """Whether every store has yet to confirm a chunk, so that the actor cannot send another."""


class Membership(NamedTuple):
    """A learner's place among several."""

    store: tuple[str, int]
    """The host and the port at which the learners meet."""
    rank: int
    neighbours: int
    """The number of learners on its node, itself included."""
    timeout: float
    """The seconds after which it gives up waiting for the others."""


class Broken(NamedTuple):
    """A learner's answer when it has lost touch with the others."""

    reason: str


class RemoteWorker(Protocol):
    """The calls that every worker answers."""

    def locate(self) -> str:
        """Returns the address of the worker's node. It is the first call, so it shows the worker started."""


class RemoteActor(RemoteWorker, Protocol):
    """A worker that steps environments and delivers chunks."""

    def setup(self, factory: "Shared[ActorFactory]", index: int, generation: int, env_steps: int) -> None: ...

    def collect(self, grant: Grant) -> GrantResult: ...


class RemoteLearner(RemoteWorker, Protocol):
    """The worker that trains."""

    def setup(
        self,
        factory: "Shared[LearnerFactory]",
        state: State | None,
        env_steps: int,
        index: int,
        generation: int,
    ) -> tuple[Notice, Publication]:
        """Returns a notice of the learner's device, and its first weights."""

    def connect(self, shards: list[Handle[Shard] | None]) -> None: ...

    def add(self, chunk: Chunk) -> None:
        """Takes a chunk for the store in the learner's own process."""

    def ask_shard(self, method: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
        """Calls a method of the shard that holds the replay on the learner's device."""

    def check(self) -> None:
        """Raises the error of any call from an actor that has failed in this worker."""

    def train(
        self, env_steps: int, next_multiple: int, reward_weights: Sequence[float]
    ) -> tuple[Trained, Publication | None] | Broken:
        """Trains on one group, or on a part of a slow one. Only the first learner publishes weights.

        Meanwhile the shards draw the next group, which is `next_multiple` times the planned size.
        """

    def leave(self) -> None:
        """Parts from the other learners."""

    def open_store(self) -> tuple[str, int]:
        """Returns a new host and port at which the learners can meet."""

    def join(self, membership: Membership, state: State | None, env_steps: int) -> Publication | Broken:
        """Waits for the other learners, and starts afresh from `state`, as they do."""

    def snapshot(self, env_steps: int) -> tuple[State, Weights]:
        """Returns the learner's part of a checkpoint."""

    def adopt(self, state: State, env_steps: int) -> Publication:
        """Goes on from `state`, and returns its weights."""


class RemoteServer(RemoteWorker, Protocol):
    """A worker that runs the policy for actors that have none."""

    def setup(
        self, factory: "Shared[ServerFactory]", index: int, generation: int
    ) -> "tuple[Notice, ServerAddress]":
        """Returns a notice of the server's device, and where it listens."""

    def load(self, publication: Publication) -> bool:
        """Returns False if the weights were lost with their learner."""

    def report(self) -> Served:
        """Raises the error that has ended the serving, if one has."""


class RemoteEvaluator(RemoteWorker, Protocol):
    """The worker that plays without exploration. Its calls return soon, even if episodes are left."""

    def setup(self, factory: "Shared[EvaluationFactory]") -> None: ...

    def begin(self, weights: Weights | None, starts: Starts) -> Played | Playing: ...

    def play(self) -> Played | Playing: ...


class Failure(NamedTuple):
    """Why a call to a worker failed."""

    summary: str
    """What the worker did, in a few words that follow its name."""
    details: str = ""
    """The traceback, or the cluster's own description of the failure."""
    fatal: Exception | None = None
    """An error that ends the run, because a replacement worker would only repeat it."""


class Cluster(Protocol):
    """Starts workers, carries calls to them, and keeps the time."""

    actor_factory: "Shared[ActorFactory]"
    learner_factory: "Shared[LearnerFactory]"
    server_factory: "Shared[ServerFactory]"
    evaluation_factory: "Shared[EvaluationFactory]"
    learner_needs_gpu: bool

    @property
    def has_many_nodes(self) -> bool: ...

    def now(self) -> float: ...

    def start_actor(self) -> Handle[RemoteActor]: ...

    def start_learner(self, index: int) -> Handle[RemoteLearner]: ...

    def start_server(self) -> Handle[RemoteServer]: ...

    def start_evaluator(self) -> Handle[RemoteEvaluator]: ...

    def start_shard(self, index: int, generation: int) -> tuple[Handle[Shard], ShardSettings]: ...

    def stop(self, worker: Handle[object]) -> None: ...

    def submit(
        self, worker: Handle[Kind], method: Callable[[Kind, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Sends a call without waiting. A worker answers its calls in order."""

    def pulse(self, worker: Handle[object]) -> int | None:
        """Returns a number that changes while a long call to the worker makes progress, if it has one."""

    def explain(self, error: BaseException) -> Failure: ...

    def share(self, value: Value) -> Shared[Value]: ...

    def learner_overdue(self) -> bool:
        """Returns True once for every `runtime.wait` seconds that the learner has waited for a node."""

    def gives_up_on_gpu(self, mid_run: bool) -> bool:
        """Returns whether an overdue learner should move to a CPU. Raises if it must have a missing GPU."""

    def check_actors_fit(self) -> None:
        """Raises if no node that can hold an actor has joined within `runtime.wait` seconds."""
