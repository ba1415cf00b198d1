"""Decides what to evaluate and when: it chooses a run's policy on some starts, and scores it on others."""

from collections.abc import Generator
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from paceline.core.data import Weights
from paceline.core.intervals import mean_interval
from paceline.core.pool import with_pool_of
from paceline.core.reports import Episode, Evaluated, Starts
from paceline.core.seeding import derive_seed
from paceline.envs.config import Ranges
from paceline.platform.config.schema import Config
from paceline.platform.runtimes.base import Evaluates, WorkerLost
from paceline.platform.training.criterion import Criterion, Standing
from paceline.platform.training.limit_checks import LimitChecks
from paceline.platform.training.limit_keeper import LimitKeeper
from paceline.platform.training.session import Session

Evaluations = Generator[tuple[Weights | None, Starts], Evaluated, None]
"""A series of evaluations. It yields the weights and the starts of each, and is sent its report."""
Judgement = Generator[tuple[Weights, Starts], Evaluated, tuple[list[Episode], Standing]]
"""A series that returns a policy's episodes on the common starts, and its standing."""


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
    """Whether returns cannot be compared, since `algo.opponents` keep getting stronger."""
    randomize: Ranges
    against_pool: bool = False
    """Whether each candidate brings a pool of opponents, which the best so far must then meet too."""

    @classmethod
    def of(cls, config: Config) -> "EvaluationRules":
        settings, criterion = config.eval, Criterion(config.eval.best_by, config.algo.limits)
        return cls(
            settings.every,
            settings.episodes,
            config.run.target_return,
            config.seed,
            criterion,
            by_updates=not config.actors.count,
            newest_is_best=bool(config.algo.opponents) and criterion.is_return,
            randomize=config.env.randomize,
            against_pool=config.algo.self_play,
        )


class EvaluationSchedule:
    """Compares candidates on one set of starts, keeps the best, and scores it at the end on another set."""

    def __init__(
        self, rules: EvaluationRules, runtime: Evaluates, session: Session, keeper: LimitKeeper | None = None
    ) -> None:
        self._rules, self._runtime, self._session, self._keeper = rules, runtime, session, keeper
        self._progress, self._tracker = session.progress, session.tracker
        self._choosing_seed = derive_seed(rules.seed, "evaluation")
        self._starts: dict[str, object] = {"seed": self._choosing_seed, "episodes": rules.episodes} | (
            {"limits": rules.criterion.budgets, "randomize": rules.randomize} if keeper else {}
        )
        self.checks = LimitChecks(rules.criterion, rules.seed, rules.episodes, session) if keeper else None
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
        due = bool(every and self._step // every > progress.evaluated_at // every)
        prober = self._keeper if every and self._keeper and self._keeper.is_due else None
        if (due or prober) and progress.updates and not self.busy:
            with suppress(WorkerLost):
                self._begin(self._look_at(self._runtime.weights(), due, prober))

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
            weights, starts = series.send(report) if report else next(series)
            # The copy tells this evaluation's report from that of one which it has replaced.
            self._series, self._awaited = series, weights._replace() if weights else None
            self._runtime.evaluate(self._awaited, starts)

    def _look_at(self, weights: Weights, due: bool, prober: LimitKeeper | None) -> Evaluations:
        step = self._step
        probed = (yield from prober.probe(weights)) if prober else []
        if due or (self.checks and self.checks.proposes(probed)):
            yield from self._try_candidate(weights, step, filmed=due)

    def _try_candidate(self, weights: Weights, step: int, filmed: bool) -> Evaluations:
        episodes, standing = yield from self._compare(weights, filmed)
        common = [episode.score for episode in episodes]
        fresh: list[float] = []
        for attempt in range(0 if standing.excess else self._checks_for(common)):
            again = yield weights, Starts(derive_seed(self._rules.seed, "confirmation", step, attempt))
            fresh += [episode.score for episode in again.episodes]
            self._tracker.confirmed(fresh_mean := fmean(fresh))
            if not self._reaches_target(fresh_mean):
                break
            # Fresh starts may all miss a flaw that a common one has shown, so every episode counts.
            lowest, _ = mean_interval(common + fresh) or (None, None)
            if self._reaches_target(fmean(common)) or self._reaches_target(lowest):
                self._progress.confirmed_return = fresh_mean
                if self._rules.criterion.is_return:  # No candidate that stood higher has been confirmed.
                    self._keep(weights, standing)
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
        scored = (yield best, Starts(seed)).episodes
        if self.checks:
            scored = yield from self.checks.extended(best, scored, seed)
        self._tracker.check_cut(scored)
        self._amend_best(score=self._rules.criterion.score(scored))
        health = self._tracker.health
        if self.reached_target:
            health.has_learned()
        elif best.version and self._rules.criterion.is_return and health.can_compare_with_random:
            random = (yield None, Starts(seed)).episodes
            if not self._rules.criterion.excess(random):  # Keeping a limit may well cost return.
                health.compare_with_random(scored, random)

    def _compare(self, weights: Weights, filmed: bool = True) -> Judgement:
        """Evaluates a candidate on the starts that all meet, and keeps it unless the best stands higher."""
        session, starts = self._session, Starts(self._choosing_seed, None if filmed else self._rules.episodes)
        if session.best and self._rules.against_pool:
            # The best is saved with the newest pool, so that its score and `paceline eval` use that too.
            rival = with_pool_of(weights, session.best_weights())
            _, standing = yield from self._judge(rival, (yield rival, starts).episodes, is_best=True)
            self._keep(rival, standing)
        elif session.best and session.best.get("starts") != self._starts:
            rival = session.best_weights()
            _, standing = yield from self._judge(rival, (yield rival, starts).episodes, is_best=True)
            self._amend_best(**standing._asdict(), starts=self._starts)
        report = yield weights, starts
        self._tracker.evaluated(weights, report.episodes, report.video)
        episodes, standing = yield from self._judge(weights, report.episodes)
        best = session.best
        if not best or self._rules.newest_is_best or standing.matches(Standing.of(best)):
            self._keep(weights, standing)
        self._progress.evaluated_updates = weights.version
        return episodes, standing

    def _judge(self, weights: Weights, common: list[Episode], is_best: bool = False) -> Judgement:
        criterion = self._rules.criterion
        if (standing := criterion.standing(common)).measure is None:
            self._tracker.warn_once("best_by", criterion.describe_absence(common))
        if self.checks:
            matters = is_best or self._reaches_target(standing.eval_return)
            standing = yield from self.checks.judge(weights, common, matters)
        return common, standing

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

    @property
    def _step(self) -> int:
        return self._progress.updates if self._rules.by_updates else self._progress.env_steps

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._rules.target_return
        return target is not None and eval_return is not None and eval_return >= target
