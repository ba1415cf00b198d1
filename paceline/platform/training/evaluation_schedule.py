"""Decides what to evaluate and when: it chooses a run's policy on some starts, and scores it on others."""

from collections.abc import Generator
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from paceline.core.data import Weights
from paceline.core.intervals import mean_interval
from paceline.core.reports import Evaluated
from paceline.core.seeding import derive_seed
from paceline.platform.config.schema import Config
from paceline.platform.runtimes.base import Evaluates, WorkerLost
from paceline.platform.training.criterion import Criterion, Standing
from paceline.platform.training.session import Session

Evaluations = Generator[tuple[Weights | None, int], Evaluated, None]
"""A series of evaluations. It yields the weights and the seed of each, and is sent its report."""


class EvaluationRules(NamedTuple):
    """The settings that decide when a run is evaluated, and when it has succeeded."""

    every: int | None
    episodes: int
    target_return: float | None
    seed: int
    criterion: Criterion
    by_updates: bool
    """Whether `every` counts updates, as in a run without actors."""
    newest_is_best: bool
    """Whether returns cannot be compared, as in self-play, where the opponents keep getting stronger."""

    @classmethod
    def of(cls, config: Config) -> "EvaluationRules":
        settings, criterion = config.eval, Criterion(config.eval.best_by)
        return cls(
            settings.every,
            settings.episodes,
            config.run.target_return,
            config.seed,
            criterion,
            by_updates=not config.actors.count,
            newest_is_best=bool(config.algo.opponents) and criterion.is_return,
        )


class EvaluationSchedule:
    """Compares candidates on one set of starts, keeps the best, and scores it at the end on another set."""

    def __init__(self, rules: EvaluationRules, runtime: Evaluates, session: Session) -> None:
        self._rules, self._runtime, self._session = rules, runtime, session
        self._progress, self._tracker = session.progress, session.tracker
        self._choosing_seed = derive_seed(rules.seed, "evaluation")
        self._starts = {"seed": self._choosing_seed, "episodes": rules.episodes}
        self._series: Evaluations | None = None
        self._awaited: Weights | None = None
        self._near_misses = 0

    @property
    def enabled(self) -> bool:
        return self._rules.every is not None

    @property
    def busy(self) -> bool:
        return self._series is not None

    @property
    def reached_target(self) -> bool:
        return self._reaches_target(self._progress.confirmed_return)

    def evaluate_if_due(self) -> None:
        every, progress = self._rules.every, self._progress
        due = every and self._step // every > progress.evaluated_at // every
        if due and progress.updates and not self.busy:
            with suppress(WorkerLost):
                self._begin(self._try_candidate(self._runtime.weights()))

    def conclude(self, last: Weights) -> None:
        """Begins the evaluations that end a run, in place of any under way. `last` is the last candidate."""
        self._begin(self._conclusion(last))

    def evaluated(self, report: Evaluated) -> None:
        self._tracker.playing(None)
        if report.fault and report.weights:
            self._tracker.warn_once("nan evaluation", f"{report.fault}, so that episode's return is partial")
        if self._series and report.weights is self._awaited:
            self._go_on(report)

    def give_up(self) -> None:
        """Forgets an evaluation that has failed, so that the next one comes when it is due."""
        self._series, self._progress.evaluated_at = None, self._step

    def _begin(self, series: Evaluations) -> None:
        self._series = series
        self._go_on(None)

    def _go_on(self, report: Evaluated | None) -> None:
        series, self._series = self._series, None
        assert series
        with suppress(StopIteration):
            weights, seed = series.send(report) if report else next(series)
            # The copy tells this evaluation's report from that of one which it has replaced.
            self._series, self._awaited = series, weights._replace() if weights else None
            self._runtime.evaluate(self._awaited, seed)

    def _try_candidate(self, weights: Weights) -> Evaluations:
        step = self._step
        report = yield from self._compare(weights)
        common = [episode.score for episode in report.episodes]
        fresh: list[float] = []
        for attempt in range(self._checks_for(common)):
            again = yield weights, derive_seed(self._rules.seed, "confirmation", step, attempt)
            fresh += [episode.score for episode in again.episodes]
            self._tracker.confirmed(fresh_mean := fmean(fresh))
            if not self._reaches_target(fresh_mean):
                break
            # Fresh starts may all miss a flaw that a common one has shown, so every episode counts.
            lowest, _ = mean_interval(common + fresh) or (None, None)
            if self._reaches_target(fmean(common)) or self._reaches_target(lowest):
                self._progress.confirmed_return = fresh_mean
                if self._rules.criterion.is_return:  # No candidate that stood higher has been confirmed.
                    self._keep(weights, self._standing(report))
                break
        self._progress.evaluated_at = step

    def _checks_for(self, returns: list[float]) -> int:
        """Returns on how many fresh sets of starts a candidate may show that it reaches the target.

        Of many candidates, the first to reach the target has likely been lucky, so a fresh set must agree.
        """
        if self._reaches_target(fmean(returns)):
            return 1
        if not ((interval := mean_interval(returns)) and self._reaches_target(interval[1])):
            return 0
        # The starts that all candidates meet may be so hard that no policy reaches the target on them.
        self._near_misses += 1
        return self._near_misses if self._near_misses > 1 and self._near_misses.bit_count() == 1 else 0

    def _conclusion(self, last: Weights) -> Evaluations:
        session = self._session
        is_new = last.version != self._progress.evaluated_updates and not self.reached_target
        if is_new or session.best is None:
            yield from self._compare(last)
            self._progress.evaluated_at = self._step
        if session.best is None or session.best.get("score"):
            return
        best, seed = session.best_weights(), derive_seed(self._rules.seed, "score")
        scored = yield best, seed
        self._tracker.check_cut(scored.episodes)
        self._amend_best(score=self._rules.criterion.score(scored.episodes))
        health = self._tracker.health
        if self.reached_target:
            health.has_learned()
        elif best.version and self._rules.criterion.is_return and health.can_compare_with_random:
            health.compare_with_random(scored.episodes, (yield None, seed).episodes)

    def _compare(self, weights: Weights) -> Generator[tuple[Weights, int], Evaluated, Evaluated]:
        """Evaluates a candidate on the starts that all meet, and keeps it unless the best stands higher."""
        session, seed = self._session, self._choosing_seed
        if session.best and session.best.get("starts") != self._starts:
            rival = yield session.best_weights(), seed
            self._amend_best(**self._standing(rival)._asdict(), starts=self._starts)
        report = yield weights, seed
        self._tracker.evaluated(weights, report.episodes, report.video)
        standing, best = self._standing(report), session.best
        if not best or self._rules.newest_is_best or standing.matches(Standing.of(best)):
            self._keep(weights, standing)
        self._progress.evaluated_updates = weights.version
        return report

    def _keep(self, weights: Weights, standing: Standing) -> None:
        try:
            self._session.save_best(weights, {**standing._asdict(), "starts": self._starts})
        except OSError as error:
            self._tracker.warn("save", f"cannot save the best weights ({error})")

    def _amend_best(self, **facts: object) -> None:
        try:
            self._session.amend_best(facts)
        except OSError as error:
            self._tracker.warn("save", f"cannot save the best policy's evaluation ({error})")

    def _standing(self, report: Evaluated) -> Standing:
        criterion = self._rules.criterion
        if (standing := criterion.standing(report.episodes)).measure is None:
            self._tracker.warn_once("best_by", criterion.describe_absence(report.episodes))
        return standing

    @property
    def _step(self) -> int:
        return self._progress.updates if self._rules.by_updates else self._progress.env_steps

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._rules.target_return
        return target is not None and eval_return is not None and eval_return >= target
