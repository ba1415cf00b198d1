"""The small messages that workers send to the driver. No transition is ever in one."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from paceline.core.data import Weights

CUT = "cut_episodes"


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


@dataclass
class Episode:
    score: float
    """The sum of rewards, never clipped."""
    length: int
    stats: dict[str, float] = field(default_factory=dict)
    """The environment's own figures, from `info["episode_stats"]`."""


def count_cut(episodes: list[Episode]) -> int:
    """Returns how many of these evaluation episodes were ended by `eval.max_steps`."""
    return sum(CUT in episode.stats for episode in episodes)


def describe_cut(cut: int, episodes: int, max_steps: int) -> str:
    return (
        f"{cut} of {episodes} evaluation episodes were cut at eval.max_steps={max_steps}, so their "
        "returns are partial. Raise it to play them to the end"
    )


@dataclass
class Collected:
    actor: int
    version: int = 0
    steps: int = 0
    inserted: int = 0
    lost: int = 0
    """Transitions that their buffer did not take because it had died."""
    stored: tuple[int, int] | None = None
    """The shard that took them, and how many it then held."""
    episodes: list[Episode] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """One sentence for each step dropped for a NaN."""
    busy_seconds: float = 0.0
    warnings: dict[str, str] = field(default_factory=dict)
    """A sentence about each kind of trouble that the environments gave, by topic."""
    reward_range: tuple[float, float] | None = None
    """The lowest and the highest reward, as the learner will see them."""
    rollout_seconds: float = 0.0
    """The time that a whole rollout takes at the speed of this one."""


@dataclass
class Trained:
    version: int
    updates: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    skipped: int = 0
    """Updates not applied because their gradient was not finite."""
    dropped: int = 0
    """Steps dropped from the queue for exceeding the bound on policy lag."""
    busy_seconds: float = 0.0
    warnings: dict[str, str] = field(default_factory=dict)
    consumed: int = 0
    """The samples by which this report reduces what the rate limiter holds the learner to."""


class Played(NamedTuple):
    """The episodes of one evaluation, and the first of them as an MP4 file if it was filmed."""

    episodes: list[Episode]
    video: bytes | None = None


@dataclass
class Evaluated:
    weights: Weights | None
    """None for a policy that acts at random."""
    episodes: list[Episode]
    video: bytes | None = None

    @property
    def mean_return(self) -> float:
        return fmean(episode.score for episode in self.episodes)


@dataclass
class Notice:
    """Something a person should read. `restarted` names the kind of worker that was replaced, if any."""

    text: str
    restarted: str | None = None
    lost: int = 0
    warning: str | None = None
    """Its topic, if it is a warning."""


WorkerReport = Collected | Trained | Evaluated | Notice


class WorkerStatus(NamedTuple):
    """One worker's row on the dashboard."""

    name: str
    node: str | None
    restarts: int
    seen: float | None
    """When it last answered, by `time.time`."""
    absence: str | None = None
    """Is "stopped" for a hub's worker that has said so, and "silent" for one that is overdue."""


class RuntimeStatus(NamedTuple):
    """The state of a run's workers and stores at one moment."""

    actors: int
    """How many are running."""
    stored: int
    """Transitions in replay."""
    workers: list[WorkerStatus]
    short_of_memory: bool = False
    """Whether a shard holds less than its capacity because its frames hardly compress."""
