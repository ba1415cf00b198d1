"""The data paths of on-policy algorithms: whole rollouts, in a queue beside the learner."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from paceline.actors.rollout_writer import RolloutWriter
from paceline.buffers.feeds import QueueFeed, ShardLink
from paceline.buffers.limiter import LEAST_SLACK, RateLimiter
from paceline.buffers.queue import RolloutQueue
from paceline.buffers.shared_feeds import SharedQueueFeed
from paceline.core.algorithm import QueueNeeds
from paceline.core.data import Transitions
from paceline.core.errors import UsageError
from paceline.core.protocols import PeerLink
from paceline.core.recurrence import RecurrentAlgorithm, recurrence_of, remembers
from paceline.platform.data_paths.base import MAX_ROLLOUT, MIN_ROLLOUT, DataPath, WriterContext

MIN_ASYNCHRONOUS_ENVS = 8
RECURRENT_ROLLOUT = 32  # Longer sequences take longer to unroll, and leave a minibatch with few.
ASYNCHRONOUS_LAG = 4  # All actors' rollouts together may fill this many batches at once.
MOST_ROUNDING = 0.25  # A batch size that the user gave is rounded to whole chunks by at most this share.


@dataclass(frozen=True)
class QueuePath(DataPath):
    """Actors send rollouts to the learner, which trains on each once. They never wait for new weights."""

    max_chunks_per_grant = 1
    publishing_share = 0.1
    label = "rollouts"

    needs: QueueNeeds

    def writer_factory(self) -> Callable[[WriterContext], RolloutWriter]:
        # Within one process, a compressed rollout would only be decoded again at once.
        writer = RolloutWriter(self.task, self.compressed_fields if self.crosses_processes else ())
        return lambda _: writer

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> QueueFeed:
        max_lag = self.needs.max_lag
        if max_lag is None:  # This is twice the lag that builds up when the actors use all of their slack.
            max_lag = 2 * (self.actors.count + LEAST_SLACK) * self.group_batches
        queue = RolloutQueue(self.task, self.algo.batch_size // self.actors.rollout, max_lag)
        return (
            SharedQueueFeed(queue, self.group_samples, peers)
            if peers
            else QueueFeed(queue, self.group_samples)
        )

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(1.0, 0, self.group_samples)

    def choose_sizes(self, given: frozenset[str]) -> None:
        algo = self.algo
        if (
            isinstance(algo, RecurrentAlgorithm)
            and algo.recurrent
            and algo.sequence_length
            and "actors.rollout" not in given
        ):
            self.actors.rollout, given = algo.sequence_length, given | {"actors.rollout"}
        self._choose_batch_and_rollout(given)
        self._choose_memory(self.actors.rollout, burn_in=0)

    def _choose_batch_and_rollout(self, given: frozenset[str]) -> None:
        """Chooses sizes that bound how many batches are being filled at once, and so the policy lag."""
        actors, algo = self.actors, self.algo
        if "actors.rollout" not in given:
            lengths = divisors(algo.batch_size, algo.batch_size)
            fitting = [length for length in lengths if MIN_ROLLOUT <= length <= MAX_ROLLOUT]
            actors.rollout = fitting[0] if fitting else divisors(algo.batch_size, MIN_ROLLOUT)[-1]
        most_in_flight = ASYNCHRONOUS_LAG * algo.batch_size
        if "actors.envs" not in given:
            fitting_envs = most_in_flight // (actors.count * actors.rollout * self.task.agents)
            actors.envs = min(actors.envs, max(MIN_ASYNCHRONOUS_ENVS, fitting_envs))
        if "algo.batch_size" not in given:
            algo.batch_size *= math.ceil(actors.count * self.chunk_steps / most_in_flight)
            self._round_batch_to(actors.rollout)

    def check(self) -> None:
        if self.algo.batch_size % self.actors.rollout:
            raise UsageError(
                f"A batch is made of whole rollouts, so algo.batch_size ({self.algo.batch_size}) must be a "
                f"multiple of actors.rollout ({self.actors.rollout}). Change either."
            )
        self._check_rollouts()

    def _round_batch_to(self, steps: int) -> None:
        """Raises the batch to a multiple of `steps` in which every learner gets whole rollouts."""
        if self.learners > 1 or remembers(self.algo):
            self.algo.batch_size += -self.algo.batch_size % math.lcm(
                steps, self.actors.rollout * self.learners
            )

    def _check_rollouts(self) -> None:
        recurrence = recurrence_of(self.algo)
        if recurrence and (recurrence.length != self.actors.rollout or recurrence.burn_in):
            raise UsageError(
                f"{self.algo.name} trains on whole rollouts, from the actors' states at their start. "
                "Leave out algo.burn_in, and either algo.sequence_length or actors.rollout."
            )
        if self.algo.batch_size % (self.actors.rollout * self.learners):
            raise UsageError(
                f"Each learner takes whole rollouts, so algo.batch_size ({self.algo.batch_size}) must be a "
                f"multiple of learner.count ({self.learners}) times actors.rollout ({self.actors.rollout}). "
                "Change one of them."
            )
        units = self.algo.batch_size // self.learners // (recurrence.length if recurrence else 1)
        units //= self._agents_apart
        if units < self.needs.minibatches:
            raise UsageError(
                f"A learner gets {units} {'sequences' if recurrence else 'steps'} of each batch, which "
                f"cannot fill algo.minibatches={self.needs.minibatches}. Lower that or actors.rollout, "
                "or raise algo.batch_size."
            )

    @property
    def _agents_apart(self) -> int:
        """The smallest member of a team may have only one in this many of a batch's columns."""
        return self.task.agents if self.task.members else 1

    @property
    def group_batches(self) -> int:
        return max(1, self.chunk_steps // self.algo.batch_size)


class SynchronousQueuePath(QueuePath):
    """A queue whose actors wait for new weights, instead of collecting rollouts that would be too old."""

    actors_pause = True

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(1.0, 0, self.group_samples, window=(self.needs.max_lag or 0) + 1)

    def _choose_batch_and_rollout(self, given: frozenset[str]) -> None:
        """Chooses sizes so that each actor fills a part of every batch.

        The batch grows with the number of actors, unless its size was given for a single agent. A given size
        that no chunks add up to is rounded.
        """
        actors, algo = self.actors, self.algo
        if "algo.batch_size" not in given or self.task.agents > 1:  # Few sizes divide among any agents.
            if "actors.rollout" not in given:
                actors.rollout = max(MIN_ROLLOUT, algo.batch_size // (actors.count * self.columns))
                actors.rollout = min(actors.rollout, self._longest_rollout)
            algo.batch_size = self.chunk_steps * max(actors.count, algo.batch_size // self.chunk_steps)
            if "algo.batch_size" not in given and remembers(algo):  # Every minibatch needs a sequence.
                least = self.needs.minibatches * self.learners * self._agents_apart * actors.rollout
                algo.batch_size = max(algo.batch_size, least)
            self._round_batch_to(self.chunk_steps)
        elif "actors.rollout" not in given:
            if "actors.envs" not in given:
                most = max(1, min(actors.envs, algo.batch_size // (actors.count * MIN_ROLLOUT)))
                actors.envs = divisors(algo.batch_size, most)[-1]
            lengths = divisors(algo.batch_size // actors.envs, algo.batch_size) or [1]
            share = min(self._longest_rollout, algo.batch_size // (actors.count * actors.envs))
            long_enough = [length for length in lengths if length >= MIN_ROLLOUT] or lengths[-1:]
            actors.rollout = max([n for n in long_enough if n <= share], default=long_enough[0])
        elif "actors.envs" not in given and remembers(algo) and algo.batch_size >= actors.rollout:
            sequences = algo.batch_size // actors.rollout
            actors.envs = divisors(sequences, max(1, min(actors.envs, sequences // actors.count)))[-1]
        if algo.batch_size % math.lcm(self.chunk_steps, actors.rollout * self.learners):
            self._round_given_batch(given)

    def _round_given_batch(self, given: frozenset[str]) -> None:
        """Takes the nearest batch of whole chunks. If none is near, `check` refuses the sizes as they are."""
        actors, wanted = self.actors, self.algo.batch_size
        envs, rollout = actors.envs, actors.rollout
        if "actors.rollout" not in given:
            chunks = max(1, min(actors.count, wanted // (envs * MIN_ROLLOUT)))
            rollout = max(1, min(self._longest_rollout, wanted // (chunks * envs)))
        elif "actors.envs" not in given:
            envs = max(1, min(envs, wanted // (actors.count * rollout)))
        unit = rollout * math.lcm(envs, self.learners)
        if "actors.rollout" not in given and unit > wanted:  # The learners' shares need several chunks.
            rollout = max(1, rollout * wanted // unit)
            unit = rollout * math.lcm(envs, self.learners)
        nearest = unit * round(wanted / unit)
        if abs(nearest - wanted) <= MOST_ROUNDING * wanted:
            actors.envs, actors.rollout, self.algo.batch_size = envs, rollout, nearest

    @property
    def _longest_rollout(self) -> int:
        return RECURRENT_ROLLOUT if remembers(self.algo) else self.algo.batch_size

    def check(self) -> None:
        if self.algo.batch_size % self.chunk_steps:
            raise UsageError(
                f"A batch is made of whole chunks, so algo.batch_size ({self.algo.batch_size}) must be a "
                f"multiple of actors.envs ({self.actors.envs}) times actors.rollout ({self.actors.rollout}). "
                "Change one of them."
            )
        self._check_rollouts()


def divisors(number: int, most: int) -> list[int]:
    """Returns the divisors of `number` up to `most`, in ascending order."""
    small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
    return sorted(divisor for divisor in {*small, *(number // d for d in small)} if divisor <= most)
