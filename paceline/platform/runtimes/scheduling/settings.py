"""The part of a run's settings that scheduling depends on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SchedulerSettings:
    """Counts of workers, sizes of their units of work, and the patience that they get."""

    actors: int
    shards: int
    """With no shards, the learner takes the actors' chunks itself."""
    chunk_steps: int
    max_chunks_per_grant: float
    actors_pause: bool
    """Whether the actors wait for new weights, and so for each other."""
    evaluates: bool
    actor_timeout: float
    evaluator_timeout: float
    timeout: float
    """Seconds of silence after which a shard or the learner is replaced."""
    max_restarts: int
