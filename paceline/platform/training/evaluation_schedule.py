"""Decides when to evaluate, and what follows from each evaluation."""

import math
from contextlib import suppress
from typing import NamedTuple

from paceline.core.data import Weights
from paceline.core.reports import Episode, Evaluated
from paceline.core.seeding import derive_seed
from paceline.platform.runtimes.base import Evaluates, WorkerLost
from paceline.platform.training.session import Session


class EvaluationRules(NamedTuple):
    """The settings that decide when a run is evaluated, and when it has succeeded."""

    every: int | None
    target_return: float | None
    seed: int


class EvaluationSchedule:
    """Begins evaluations, keeps the best weights, and confirms the target return on fresh episodes."""

    def __init__(self, rules: EvaluationRules, runtime: Evaluates, session: Session) -> None:
        self.winning_weights: Weights | None = None
        """The weights that reached the target return, if any have."""
        self._rules, self._runtime, self._session = rules, runtime, session
        self._confirming: Weights | None = None
        self._latest: list[Episode] = []
        best = session.checkpoints.best()
        self._best_return = best.manifest["eval_return"] if best else -math.inf
        if best and self._reaches_target(session.progress.eval_return):  # A finished run was started again.
            self.winning_weights = Weights(**best.read("policy"))

    @property
    def enabled(self) -> bool:
        return self._rules.every is not None

    def evaluate_if_due(self) -> None:
        every, progress = self._rules.every, self._session.progress
        due = every and progress.env_steps // every > progress.evaluated_at // every
        if due and progress.updates and not self._runtime.evaluating:
            with suppress(WorkerLost):
                self.evaluate(self._runtime.weights())

    def evaluate(self, weights: Weights) -> None:
        self._session.progress.evaluated_at = self._session.progress.env_steps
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
            self._keep_if_best(report.weights, report.mean_return)

    def _begin(self, weights: Weights | None, purpose: str) -> None:
        seed = derive_seed(self._rules.seed, purpose, self._session.progress.evaluated_at)
        self._runtime.evaluate(weights, seed)

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._rules.target_return
        return target is not None and eval_return is not None and eval_return >= target

    def _keep_if_best(self, weights: Weights, eval_return: float) -> None:
        if eval_return > self._best_return:
            try:
                self._session.save_best(weights, eval_return)
                self._best_return = eval_return
            except OSError as error:
                self._session.tracker.warn("save", f"cannot save the best weights ({error})")
