"""The small messages that workers send to the driver. They never hold transitions."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from paceline.core.data import Weights

CUT_EPISODES = "cut_episodes"
"""The episode statistic that marks an evaluation episode as ended by `eval.max_steps`."""
TOTAL_PREFIX = "total."
"""The prefix of the statistics that `env.totals` sums over an episode."""


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


@dataclass
class Episode:
    """The result of one finished episode."""

    score: float
    """The sum of rewards, never clipped."""
    length: int
    stats: dict[str, float] = field(default_factory=dict)
    """The environment's own statistics, from the `info` of the last step."""


def mean_stats(episodes: list[Episode]) -> dict[str, float]:
    """Returns the mean of each statistic, over the episodes that have it."""
    names = dict.fromkeys(name for episode in episodes for name in episode.stats if name != CUT_EPISODES)
    return {name: fmean(values_of(name, episodes)) for name in names}


def values_of(name: str, episodes: list[Episode]) -> list[float]:
    """Returns a statistic's value in each episode that has one. A total that was never added to is 0."""
    return [e.stats.get(name, 0.0) for e in episodes if name in e.stats or name.startswith(TOTAL_PREFIX)]


def parse_best_by(best_by: str) -> tuple[str, int]:
    """Returns the measure that `eval.best_by` names, and the sign that makes higher better."""
    return best_by.removeprefix("-").removeprefix("eval/"), -1 if best_by.startswith("-") else 1


def count_cut(episodes: list[Episode]) -> int:
    """Returns how many of these evaluation episodes were ended by `eval.max_steps`."""
    return sum(CUT_EPISODES in episode.stats for episode in episodes)


def describe_cut(cut: int, episodes: int, max_steps: int) -> str:
    return (
        f"{cut} of {episodes} evaluation episodes were cut at eval.max_steps={max_steps}, so their "
        "returns are partial. Raise it to play them to the end"
    )


@dataclass
class Collected:
    """An actor's report on one call to collect steps."""

    actor: int
    version: int = 0
    steps: int = 0
    inserted: int = 0
    lost: int = 0
    """The number of transitions that were lost because their store had died."""
    stored: tuple[int, int] | None = None
    """The index of the shard that took the transitions, and how many it then held."""
    episodes: list[Episode] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """A message for each step that was dropped for a NaN."""
    busy_seconds: float = 0.0
    warnings: dict[str, str] = field(default_factory=dict)
    """A message for each kind of trouble with the environments, by topic."""
    reward_range: tuple[float, float] | None = None
    """The lowest and the highest reward, as the learner will see them."""
    rollout_seconds: float = 0.0
    """The time that a whole rollout would take at the speed of this one."""


@dataclass
class Trained:
    """The learner's report on one call to train."""

    version: int
    updates: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    skipped: int = 0
    """The number of updates that were not applied because their gradient was not finite."""
    dropped: int = 0
    """The number of steps that were dropped from the queue for exceeding the bound on policy lag."""
    busy_seconds: float = 0.0
    warnings: dict[str, str] = field(default_factory=dict)
    consumed: int = 0
    """The number of samples that count against the rate limiter."""
    collected: list[Collected] = field(default_factory=list)
    """The steps that learners on Ray took in simulators of their own. The scheduler passes each report on."""


@dataclass
class Served:
    """A policy server's report on its work since the last."""

    batches: int = 0
    actions: int = 0
    busy_seconds: float = 0.0
    seconds: float = 0.0
    """The time that this report covers."""


class Starts(NamedTuple):
    """Says which episodes an evaluation plays."""

    seed: int
    episodes: int | None = None
    """The number of episodes, if it is not `eval.episodes`. Such an evaluation is never filmed."""
    randomized: bool = False
    """Whether `env.randomize` applies, as it does in training."""


class Played(NamedTuple):
    """The episodes of one evaluation, and the first of them as an MP4 file if it was filmed."""

    episodes: list[Episode]
    video: bytes | None = None
    fault: str | None = None
    """What went wrong with the first step that was dropped for a NaN, if any was."""


class Playing(NamedTuple):
    """How far the evaluation that is under way has come."""

    episodes: int
    """The number of episodes that have ended."""
    steps: int


@dataclass
class Evaluated:
    """The evaluator's report on one evaluation."""

    weights: Weights | None
    """The weights that were evaluated, or None for a policy that acts at random."""
    episodes: list[Episode]
    video: bytes | None = None
    fault: str | None = None

    @property
    def mean_return(self) -> float:
        return fmean(episode.score for episode in self.episodes)


@dataclass
class Notice:
    """A message for the user. `restarted` names the kind of worker that was replaced, if any."""

    text: str
    restarted: str | None = None
    lost: int = 0
    warning: str | None = None
    """The topic of the warning, or None if this notice is not a warning."""
    device: str | None = None
    """The learner's device, "cpu" or "cuda", if this notice announces it."""
    lost_updates: int = 0
    lost_seconds: float = 0.0
    """The time that the lost updates had taken."""


class ShardLost(NamedTuple):
    """Says that a shard's replacement starts empty, and how many transitions were lost."""

    shard: int
    transitions: int


WorkerReport = Collected | Trained | Served | Playing | Evaluated | Notice | ShardLost


class WorkerStatus(NamedTuple):
    """One worker's row on the dashboard."""

    name: str
    node: str | None
    restarts: int
    seen: float | None
    """When the worker last answered, as given by `time.time`."""
    absence: str | None = None
    """Why a hub's worker is absent: "stopped" or "failed" by its own word, or "silent" if overdue."""
    reason: str | None = None
    """Why a hub's worker failed."""
    identity: str | None = None
    """What tells a hub's worker from another that has the same name."""


class RuntimeStatus(NamedTuple):
    """The state of a run's workers and stores at one moment."""

    actors: int
    """The number of actors that are running."""
    stored: int
    """The number of transitions in replay."""
    workers: list[WorkerStatus]
    short_of_memory: bool = False
    """Whether a shard holds less than its capacity because its frames hardly compress."""
