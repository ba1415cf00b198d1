"""What the platform may ask of a data path, without knowing which one it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from paceline.buffers.feeds import ShardLink
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
from paceline.core.algorithm import Algorithm
from paceline.core.compression import compressible_fields
from paceline.core.data import Transitions
from paceline.core.protocols import Collector, Feed, PeerLink, Prioritize, Writer
from paceline.core.recurrence import RecurrentAlgorithm
from paceline.core.task import Task
from paceline.envs.vector import Envs
from paceline.platform.config.schema import ActorsConfig, DataConfig, LearnerConfig, ReplayConfig

if TYPE_CHECKING:
    from paceline.actors.colocated.replay import DeviceReplay
    from paceline.actors.colocated.stream import TensorStream

MIN_ROLLOUT = 16  # Advantages from shorter rollouts rest mostly on the critic's estimate.
MAX_ROLLOUT = 64


class ReturnSettings(NamedTuple):
    """The settings that went into the returns and priorities of stored transitions."""

    gamma: float
    n_step: int
    clip_rewards: bool
    priority_exponent: float
    sequence_length: int | None = None
    burn_in: int | None = None
    limits: str = ""
    """The names of the costs that are stored behind each reward."""
    colocation: bool = False
    """Whether a learner's device held the transitions, which lays them out in its own way."""

    def differences(self, other: "ReturnSettings") -> list[str]:
        """Returns the names of the settings that differ, except the exponent: priorities can be converted."""
        names = "gamma", "n_step", "clip_rewards", "sequence_length", "burn_in", "limits", "colocation"
        return [name for name in names if getattr(self, name) != getattr(other, name)]


class WriterContext(NamedTuple):
    """What a writer may need of its actor."""

    prioritize: Prioritize
    envs: Envs | None
    seed: int


@dataclass(frozen=True)
class DataPath(ABC):
    """How an algorithm's data gets from its actors to its learner: a writer, a store and a feed."""

    actors_pause: ClassVar[bool] = False
    """Whether actors wait for new weights, and so for each other."""
    max_chunks_per_grant: ClassVar[float]
    """The most chunks that an actor may collect on one grant of credit. New weights reach it only with a
    grant, so this bounds how long it collects with old ones."""
    publishing_share: ClassVar[float]
    """The share of the learner's time that may go into publishing weights."""

    algo: Algorithm
    actors: ActorsConfig
    replay: ReplayConfig
    data: DataConfig
    learner: LearnerConfig
    task: Task
    crosses_processes: bool
    """Whether the actors and the learner are in different processes."""

    @abstractmethod
    def writer_factory(self) -> Callable[[WriterContext], Writer]:
        """Returns what makes an actor's writer. It leaves out the algorithm, which may import torch."""

    def dataset_writer(self) -> Writer:
        """Returns the writer that turns recorded episodes into what the feed draws from."""
        raise NotImplementedError

    @property
    def shards(self) -> ShardLayout:
        """The stores of replay, which are the collectors' if there are any. Others are `local_stores`."""
        return ShardLayout(self.task)

    @abstractmethod
    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Feed:
        """Returns a learner's feed. A learner that is alone has no `peers`."""

    def make_collector(
        self, stream: "TensorStream", seed: int, device: str
    ) -> "tuple[Collector, DeviceReplay | None]":
        """Returns what takes the place of a learner's feed if there are `collectors`, and its replay."""
        raise NotImplementedError

    @abstractmethod
    def make_limiter(self) -> RateLimiter: ...

    @abstractmethod
    def choose_sizes(self, given: frozenset[str]) -> None:
        """Fits the default sizes of rollouts, batches and groups to each other, except the `given` keys."""

    @abstractmethod
    def check(self) -> None:
        """Raises `UsageError` for sizes that contradict each other."""

    @property
    @abstractmethod
    def group_batches(self) -> int:
        """The number of updates that one call to the learner makes."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The name by which the dashboard chooses its advice about a bottleneck."""

    @property
    def group_samples(self) -> int:
        return self.group_batches * self.algo.batch_size

    @property
    def chunk_steps(self) -> int:
        return self.actors.rollout * self.columns

    @property
    def columns(self) -> int:
        """The number of agents that one actor plays at a time."""
        return self.actors.envs * self.task.agents

    @property
    def compressed_fields(self) -> tuple[str, ...]:
        return compressible_fields(self.task) if not self.collectors and self.replay.compress else ()

    @property
    def actors_mostly_idle(self) -> bool:
        """Whether the actors have so little to do that they need no core of their own."""
        return False

    @property
    def writer_kind(self) -> bool | str | None:
        """A value that is equal for writers that can take each other's saved state."""
        return None

    @property
    def chunks_per_store(self) -> int:
        """The number of chunks that an actor sends to one store before it moves on to the next."""
        return 1

    def _choose_memory(self, sequence_length: int | None, burn_in: int) -> None:
        """Fills in a recurrent algorithm's sizes, unless given. With None, the algorithm picks a length."""
        if isinstance(algo := self.algo, RecurrentAlgorithm) and algo.recurrent:
            width = 512 if self.task.has_screen else 128 if self.task.images else 64
            length = algo.sequence_length or sequence_length or algo.usual_sequence_length(self.task)
            algo.memory_width, algo.sequence_length = algo.memory_width or width, length
            algo.burn_in = min(burn_in, length // 2) if algo.burn_in is None else algo.burn_in

    @property
    def learners(self) -> int:
        """The number of learners. Within one process, a single learner does the work of them all."""
        return self.learner.count if self.crosses_processes else 1

    @property
    def collectors(self) -> int:
        """The number of learners that step a simulator of their own, which is all of them or none."""
        return 0

    @property
    def actor_workers(self) -> int:
        return 0 if self.collectors else self.actors.count

    @property
    def policy_servers(self) -> int:
        if self.crosses_processes and self.actor_workers and self.actors.inference == "central":
            return self.actors.servers
        return 0

    def stored_returns(self, clip_rewards: bool) -> ReturnSettings | None:
        """Returns the settings behind the stored returns, or None if a resumed run has no data to load."""
        return None
