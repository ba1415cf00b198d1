"""Decides when to evaluate, and what follows from each evaluation."""

import math
from contextlib import suppress
from typing import NamedTuple

from paceline.core.data import Weights
from paceline.core.reports import Episode, Evaluated
from paceline.core.seeding import derive_seed
from paceline.platform.config.schema import Config
from paceline.platform.runtimes.base import Evaluates, WorkerLost
from paceline.platform.storage.bundles import Bundle
from paceline.platform.tracking.window import episode_means
from paceline.platform.training.session import Session


class EvaluationRules(NamedTuple):
    """The settings that decide when a run is evaluated, and when it has succeeded."""

    every: int | None
    target_return: float | None
    seed: int
    best_by: str = "return"
    by_updates: bool = False
    """Whether `every` counts updates, as in a run without actors."""
    newest_is_best: bool = False
    """Whether returns cannot be compared, as in self-play, where the opponents keep getting stronger."""

    @classmethod
    def of(cls, config: Config) -> "EvaluationRules":
        settings, offline = config.eval, not config.actors.count
        newest = bool(config.algo.opponents) and settings.best_by == "return"
        return cls(settings.every, config.run.target_return, config.seed, settings.best_by, offline, newest)


class EvaluationSchedule:
    """Begins evaluations, keeps the best weights, and confirms the target return on fresh episodes."""

    def __init__(self, rules: EvaluationRules, runtime: Evaluates, session: Session) -> None:
        self.winning_weights: Weights | None = None
        """The weights that reached the target return, if any have."""
        self._rules, self._runtime, self._session = rules, runtime, session
        self._confirming: Weights | None = None
        self._latest: list[Episode] = []
        best = session.checkpoints.best()
        self._best = _standing_of(best) if best else (-math.inf, -math.inf)
        if best and self._reaches_target(session.progress.eval_return):  # A finished run was started again.
            winner = best if rules.best_by == "return" else session.checkpoints.latest() or best
            self.winning_weights = Weights(**winner.read("policy"))

    @property
    def enabled(self) -> bool:
        return self._rules.every is not None

    def evaluate_if_due(self) -> None:
        every, progress = self._rules.every, self._session.progress
        due = every and self._step // every > progress.evaluated_at // every
        if due and progress.updates and not self._runtime.evaluating:
            with suppress(WorkerLost):
                self.evaluate(self._runtime.weights())

    def evaluate(self, weights: Weights) -> None:
        self._session.progress.evaluated_at = self._step
        self._begin(weights, "evaluation")

    def evaluate_random_policy(self) -> None:
        """Plays the latest evaluation's seeds with random actions, to tell whether anything was learned."""
        self._begin(None, "evaluation")

    def evaluated(self, report: Evaluated) -> None:
        tracker = self._session.tracker
        if report.weights is None:
            tracker.health.compare_with_random(self._latest, report.episodes)
        elif self._reaches_target(report.mean_return) and report.weights is not self._confirming:
            # Of many evaluations, the first to reach the target return is likely to have been lucky.
            tracker.reached_target(report.mean_return)
            self._confirming = report.weights
            self._begin(report.weights, "confirmation")
        else:
            self._latest = report.episodes
            tracker.evaluated(report.weights, report.episodes, report.video)
            self.winning_weights = (
                report.weights if self._reaches_target(report.mean_return) else self.winning_weights
            )
            self._keep_if_best(report.weights, report)

    @property
    def _step(self) -> int:
        progress = self._session.progress
        return progress.updates if self._rules.by_updates else progress.env_steps

    def _begin(self, weights: Weights | None, purpose: str) -> None:
        seed = derive_seed(self._rules.seed, purpose, self._session.progress.evaluated_at)
        self._runtime.evaluate(weights, seed)

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._rules.target_return
        return target is not None and eval_return is not None and eval_return >= target

    def _keep_if_best(self, weights: Weights, report: Evaluated) -> None:
        """Ranks evaluations by `eval.best_by`, and those that tie or lack it by their return."""
        measure = self._measure(report.episodes)
        standing = -math.inf if measure is None else measure, report.mean_return
        if standing > self._best or self._rules.newest_is_best:
            try:
                self._session.save_best(weights, report.mean_return, measure)
                self._best = standing
            except OSError as error:
                self._session.tracker.warn("save", f"cannot save the best weights ({error})")

    def _measure(self, episodes: list[Episode]) -> float | None:
        """Returns the mean of `eval.best_by`, with the sign that makes higher better."""
        best_by, means = self._rules.best_by, episode_means(episodes, "eval")
        if (value := means.get(f"eval/{best_by.removeprefix('-').removeprefix('eval/')}")) is not None:
            return -value if best_by.startswith("-") else value
        self._session.tracker.warn_once(
            "best_by",
            f"an evaluation gave no number for eval.best_by={best_by}, so it is ranked by its return, below "
            f"any that has one. Its numbers are {', '.join(name.removeprefix('eval/') for name in means)}",
        )
        return None


def _standing_of(best: Bundle) -> tuple[float, float]:
    measure = best.manifest.get("measure", best.manifest["eval_return"])
    return -math.inf if measure is None else measure, best.manifest["eval_return"]
