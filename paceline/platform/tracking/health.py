"""Detects signs that a run is going wrong. docs/troubleshooting.md explains each warning."""

import math
from collections.abc import Callable
from statistics import fmean, variance

from paceline.core.reports import Collected, Episode, Trained, format_return
from paceline.platform.storage.progress import Progress

SETTLING_UPDATES = 200
VALUE_MARGIN = 3.0
MAX_KL = 0.5
MAX_BEYOND_SUPPORT = 0.25
SUPPORT_MEMORY_UPDATES = 500
FLAT_REWARD_STEPS, FLAT_REWARD_EPISODES = 20_000, 10
FLAT_REWARD, NO_BETTER = "flat reward", "no better than random"


class HealthMonitor:
    """Watches the workers' reports, and calls `warn` with a topic and a sentence at a sign of trouble."""

    def __init__(
        self, gamma: float, is_game: bool, progress: Progress, warn: Callable[[str, str], None]
    ) -> None:
        self._horizon = 1 / (1 - gamma) if gamma < 1 else math.inf
        self._is_game, self._progress, self._warn = is_game, progress, warn
        self.can_compare_with_random = not is_game
        """In a game, better players make better opponents too, and so need not raise the mean return."""
        # A run may have taken steps whose rewards it has no record of.
        self._knows_all_rewards = bool(progress.reward_range) or not progress.env_steps
        self._beyond_support = 0.0

    def collected(self, report: Collected) -> None:
        progress = self._progress
        if self._knows_all_rewards and report.reward_range:
            progress.reward_range = _widened(progress.reward_range, *report.reward_range)
            progress.return_range = _widened(progress.return_range, *(e.score for e in report.episodes))
            if progress.env_steps >= FLAT_REWARD_STEPS:
                self.check_rewards_vary()

    def has_learned(self) -> None:
        """Takes back the warnings that a good policy has proved wrong."""
        for topic in FLAT_REWARD, NO_BETTER:
            self._progress.warnings.pop(topic, None)

    def trained(self, report: Trained) -> None:
        metrics = report.metrics
        if metrics.get("kl", 0) > MAX_KL:
            self._warn(
                "kl",
                f"one batch moved the policy by a KL divergence of {metrics['kl']:.3g}, where about 0.02 is "
                "usual, so it may collapse. Lower algo.lr or algo.epochs",
            )
        if "beyond_support" in metrics:
            share = min(1, report.updates / SUPPORT_MEMORY_UPDATES)
            self._beyond_support += share * (metrics["beyond_support"] - self._beyond_support)
        if self._beyond_support > MAX_BEYOND_SUPPORT:
            self._warn(
                "support",
                "returns pile up at the edge of Rainbow's support, so good actions all look alike. Widen "
                "algo.v_min and algo.v_max, or start a run with both null and algo.normalize_rewards=true",
            )
        # With limits, the values also count costs, whose range is not known here.
        if report.version >= SETTLING_UPDATES and not self._progress.multipliers:
            self._check_values(metrics)

    def check_rewards_vary(self) -> None:
        """Warns if the reward never varies, unless the episodes' lengths make their returns differ."""
        progress = self._progress
        rewards, returns = progress.reward_range, progress.return_range
        # A policy that is good from the start, or a game whose rewards cancel out, always returns the same.
        if progress.warm_started or (self._is_game and rewards and rewards[0] < rewards[1]):
            return
        if progress.episodes >= FLAT_REWARD_EPISODES and returns and returns[0] == returns[1]:
            sameness = f"all {progress.episodes:,} episodes returned {format_return(returns[0])}"
        elif not progress.episodes and rewards and rewards[0] == rewards[1]:
            sameness = f"all {progress.env_steps:,} steps gave a reward of {format_return(rewards[0])}"
        else:
            progress.warnings.pop(FLAT_REWARD, None)
            return
        self._warn(
            FLAT_REWARD,
            f"the reward never varies: {sameness}, so there is nothing to learn from yet. Check that it "
            "depends on the actions, or reward progress towards a rare goal with env.training_wrappers",
        )

    def compare_with_random(self, final: list[Episode], random: list[Episode]) -> None:
        """Warns unless the chosen policy beats random actions by more than one standard error."""
        scores = [[episode.score for episode in episodes] for episodes in (final, random)]
        ours, chance = map(fmean, scores)
        standard_error = math.sqrt(sum(variance(side) / len(side) for side in scores if len(side) > 1))
        if ours <= chance + standard_error:
            self._warn(
                NO_BETTER,
                f"the best policy returns {format_return(ours)}, which is no better than the "
                f"{format_return(chance)} of random actions. Raise run.steps or lower algo.lr, and check "
                "that the observation holds what a good action depends on",
            )
        else:
            self.has_learned()

    def _check_values(self, metrics: dict[str, float]) -> None:
        """Warns if the value estimates far exceed any return that the rewards seen so far allow."""
        value, rewards = metrics.get("q", metrics.get("value", 0.0)), self._progress.reward_range
        entropy_bonus = metrics.get("temperature", 0) * abs(metrics.get("entropy", 0))
        possible = (max(map(abs, rewards), default=0) + entropy_bonus) * self._horizon
        if possible and abs(value) > VALUE_MARGIN * possible:
            self._warn(
                "diverging",
                f"values are diverging: the mean is {format_return(value)}, and no return can pass "
                f"±{format_return(possible)}. Lower algo.lr, replay.ratio or algo.gamma, and leave "
                "algo.normalize_observations and algo.normalize_rewards on",
            )


def _widened(limits: list[float], *values: float) -> list[float]:
    both = [*limits, *values]
    return [min(both), max(both)] if both else []
