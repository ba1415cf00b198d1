"""Keeps a run within `algo.limits`: it measures the costs of the policy as deployed, and acts on them.

Exploration adds costs that a deployed policy does not have, and hides others. So the multipliers follow
*probes*, which are short evaluations on fresh starts.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict
from statistics import fmean

from paceline.core.data import Weights
from paceline.core.errors import UsageError
from paceline.core.reports import TOTAL_PREFIX, Episode, Evaluated, Starts, mean_stats, values_of
from paceline.core.seeding import derive_seed
from paceline.platform.planning.plan import Plan
from paceline.platform.storage.progress import Progress
from paceline.platform.training.multipliers import Multiplier, reward_weights

Episodes = Generator[tuple[Weights, Starts], Evaluated, list[Episode]]
"""A series of evaluations that returns their episodes."""

LEAST_INTERVAL = 128
INTERVAL_SHARE = 0.01  # Probes get rarer as a run ages, so that they end up slower than any learner.
PROBE_SHARE = 0.5  # Probes take about this many steps for each step of training, or fewer.
MOST_PROBED = 64
PATIENCE_EPISODES, PATIENCE_STEPS = 10, 2_000  # A cost must have been reported once both have passed.


class LimitKeeper:
    """Steers the multipliers. Their state is in the run's `Progress`, so it outlasts any learner."""

    def __init__(self, plan: Plan, progress: Progress, weigh: Callable[[Sequence[float]], None]) -> None:
        """`weigh` passes the weights of the reward and of the costs on to the learners."""
        config, budgets = plan.config, plan.config.algo.limits
        self._budgets, self._seed, self._progress, self._weigh = budgets, config.seed, progress, weigh
        # A batched simulator takes as long for a step of one copy as for a step of all.
        self._spacing = max(1 / PROBE_SHARE, PROBE_SHARE * config.actors.envs if plan.source.batched else 0)
        self._multipliers = {
            name: Multiplier(**progress.multipliers.get(name, {})) for name in sorted(budgets)
        }
        self._unreported = {name for name in budgets if name not in progress.multipliers}
        self._lacking: list[Episode] = []
        self._probed = False

    @property
    def is_due(self) -> bool:
        progress = self._progress
        least = max(
            LEAST_INTERVAL, INTERVAL_SHARE * progress.env_steps, self._spacing * progress.probe_length
        )
        return progress.updates != progress.steered_updates and self._steps_since >= least

    def probe(self, weights: Weights) -> Episodes:
        progress = self._progress
        fitting = (
            round(PROBE_SHARE * self._steps_since / progress.probe_length) if progress.probe_length else 1
        )
        seed = derive_seed(self._seed, "probe", progress.env_steps)
        self._begin_interval()
        report = yield weights, Starts(seed, max(1, min(MOST_PROBED, fitting)), randomized=True)
        self._probed, progress.probe_length = True, fmean(episode.length for episode in report.episodes)
        self._note(report.episodes)
        self._steer(_sums(report.episodes, self._budgets), len(report.episodes))
        return report.episodes

    def collected(self, episodes: list[Episode]) -> None:
        """Takes the episodes of training."""
        progress = self._progress
        if not episodes:
            return
        self._note(episodes)
        progress.unsteered_episodes += len(episodes)
        for name, total in _sums(episodes, self._budgets).items():
            progress.unsteered_totals[name] = progress.unsteered_totals.get(name, 0.0) + total
        self._lacking = self._lacking + episodes if self._unreported else []
        if len(self._lacking) >= PATIENCE_EPISODES and sum(e.length for e in self._lacking) >= PATIENCE_STEPS:
            self.check_names()

    def steer_by_training(self) -> None:
        """Lets the episodes of training stand in for probes, until one of those has ended."""
        totals, episodes = self._progress.unsteered_totals, self._progress.unsteered_episodes
        if episodes and self.is_due and not self._probed:
            self._begin_interval()
            self._steer(totals, episodes)

    def check_names(self) -> None:
        """Refuses a cost that no episode has had, which would otherwise seem to keep any limit."""
        if self._unreported and self._lacking:
            known = ", ".join(name.removeprefix(TOTAL_PREFIX) for name in mean_stats(self._lacking)) or "none"
            raise UsageError(
                f"algo.limits names '{min(self._unreported)}', which no step's info has had in "
                f"{len(self._lacking):,} episodes. Give it in every step, as 0 where there is no cost, or "
                f"choose one of the numbers in info: {known}."
            )

    @property
    def _steps_since(self) -> int:
        return self._progress.env_steps - self._progress.steered_at

    def _begin_interval(self) -> None:
        progress = self._progress
        progress.steered_at, progress.steered_updates = progress.env_steps, progress.updates
        progress.unsteered_totals, progress.unsteered_episodes = {}, 0

    def _note(self, episodes: list[Episode]) -> None:
        self._unreported = {
            n for n in self._unreported if all(TOTAL_PREFIX + n not in e.stats for e in episodes)
        }
        for name, multiplier in self._multipliers.items():
            multiplier.note([e.score for e in episodes], values_of(TOTAL_PREFIX + name, episodes))
        self._store()

    def _steer(self, totals: dict[str, float], episodes: int) -> None:
        for name, multiplier in self._multipliers.items():
            multiplier.steer(totals.get(name, 0.0) / episodes, episodes, self._budgets[name])
        self._store()
        self._weigh(reward_weights(self._progress.multipliers, list(self._multipliers)))

    def _store(self) -> None:
        reported = [name for name in self._multipliers if name not in self._unreported]
        self._progress.multipliers = {name: asdict(self._multipliers[name]) for name in reported}


def _sums(episodes: list[Episode], budgets: dict[str, float]) -> dict[str, float]:
    return {name: sum(values_of(TOTAL_PREFIX + name, episodes)) for name in budgets}
