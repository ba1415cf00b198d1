"""The part of a run's settings that scheduling depends on."""

from dataclasses import dataclass

from paceline.platform.runtimes.scheduling.group_size import GroupSize


@dataclass(frozen=True)
class SchedulerSettings:
    """The numbers of workers, the sizes of their units of work, and their timeouts."""

    actors: int
    learners: int
    servers: int
    """With no policy servers, each actor runs the policy itself."""
    shards: int
    """With no shards, the learner takes the actors' chunks itself."""
    chunk_steps: int
    group_size: GroupSize
    max_chunks_per_grant: float
    actors_pause: bool
    """Whether the actors wait for new weights, and so for each other."""
    actor_timeout: float
    timeout: float
    """The fewest seconds of silence after which a shard or the learner is replaced."""
    max_restarts: int
    collectors: int = 0
    """The number of learners that take a chunk of steps themselves in each call, and hold the shards."""
