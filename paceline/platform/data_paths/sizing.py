"""The automatic sizes of rollouts, batches and groups, which depend on each other and on the actors."""

import math

from paceline.core.algorithm import QueueNeeds
from paceline.core.task import Task
from paceline.platform.config.schema import Config

MIN_ROLLOUT = 16  # Advantages from shorter rollouts rest mostly on the critic's guess.
MAX_ROLLOUT = 64
MIN_ASYNCHRONOUS_ENVS = 8
ASYNCHRONOUS_LAG = 4  # The batches that all actors' rollouts may fill at once.
MAX_GROUP_BYTES = 64 << 20


def choose_sizes(config: Config, task: Task, given: set[str]) -> None:
    """Adjusts the defaults that are already filled in, and leaves the settings in `given` alone."""
    needs = config.algo.buffer()
    if not isinstance(needs, QueueNeeds):
        _size_for_replay(config, task, given)
    elif needs.pause_actors:
        _size_synchronous(config, given)
    else:
        _size_asynchronous(config, given)


def _size_for_replay(config: Config, task: Task, given: set[str]) -> None:
    learner, batch_size = config.learner, config.algo.batch_size
    if "learner.group" not in given:
        learner.group = max(1, min(learner.group, MAX_GROUP_BYTES // (batch_size * task.sample_bytes)))
    if "actors.rollout" not in given:
        # About one chunk for each group of updates, so that neither side's calls dominate.
        steps = learner.group * batch_size / (config.replay.ratio or 1)
        config.actors.rollout = min(MAX_ROLLOUT, max(MIN_ROLLOUT, round(steps / config.actors.envs)))


def _size_synchronous(config: Config, given: set[str]) -> None:
    """Each actor fills one part of every batch. With more actors the batch grows, if it is free to."""
    actors, algo = config.actors, config.algo
    if "algo.batch_size" not in given:
        if "actors.rollout" not in given:
            actors.rollout = max(MIN_ROLLOUT, algo.batch_size // (actors.count * actors.envs))
        chunk = actors.envs * actors.rollout
        algo.batch_size = chunk * max(actors.count, algo.batch_size // chunk)
    elif "actors.rollout" not in given:
        if "actors.envs" not in given:
            most = max(1, min(actors.envs, algo.batch_size // (actors.count * MIN_ROLLOUT)))
            actors.envs = _divisors(algo.batch_size, most)[-1]
        lengths = _divisors(algo.batch_size // actors.envs, algo.batch_size) or [1]
        share = algo.batch_size // (actors.count * actors.envs)
        long_enough = [length for length in lengths if length >= MIN_ROLLOUT] or lengths[-1:]
        actors.rollout = max([length for length in long_enough if length <= share], default=long_enough[0])


def _size_asynchronous(config: Config, given: set[str]) -> None:
    """Bounds the batches that are being filled at once, which is how far a rollout's weights lag."""
    actors, algo = config.actors, config.algo
    if "actors.rollout" not in given:
        lengths = _divisors(algo.batch_size, algo.batch_size)
        fitting = [length for length in lengths if MIN_ROLLOUT <= length <= MAX_ROLLOUT]
        actors.rollout = fitting[0] if fitting else _divisors(algo.batch_size, MIN_ROLLOUT)[-1]
    most_in_flight = ASYNCHRONOUS_LAG * algo.batch_size
    if "actors.envs" not in given:
        fitting_envs = most_in_flight // (actors.count * actors.rollout)
        actors.envs = min(actors.envs, max(MIN_ASYNCHRONOUS_ENVS, fitting_envs))
    if "algo.batch_size" not in given:
        algo.batch_size *= math.ceil(actors.count * actors.envs * actors.rollout / most_in_flight)


def _divisors(number: int, most: int) -> list[int]:
    """Returns the divisors of `number` up to `most`, in ascending order."""
    small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
    return sorted(divisor for divisor in {*small, *(number // d for d in small)} if divisor <= most)
