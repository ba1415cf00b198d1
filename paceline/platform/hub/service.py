"""Keeps a hub's folder in the form of a run's, so the dashboard, wandb and `paceline eval` work on it."""

import asyncio
import copy
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from paceline.core.data import State, Weights
from paceline.core.errors import RunError
from paceline.core.reports import Collected, Episode, Notice, Trained
from paceline.platform.config.schema import RunConfig
from paceline.platform.hub.evaluation import TargetEvaluations
from paceline.platform.hub.members import Members
from paceline.platform.runtimes.factories import EvaluationFactory
from paceline.platform.storage.progress import Progress
from paceline.platform.training.evaluation_schedule import EvaluationRules, EvaluationSchedule
from paceline.platform.training.session import Session
from paceline.web.hub import TargetWeights
from paceline.web.wire import SyncHeader

SAVE_SECONDS = 1.0
HEARTBEAT_SECONDS = 30.0
LEAVE_TIMEOUT_SECONDS = 60.0


class HubService:
    """Logs each upload, evaluates the target weights, and ends the hub at a limit.

    The target weights are saved within a second of any change.
    """

    def __init__(
        self,
        limits: RunConfig,
        rules: EvaluationRules,
        evaluations: EvaluationFactory,
        publish_seconds: float,
        session: Session,
        target: TargetWeights,
    ) -> None:
        """A folder in object storage is copied there every `publish_seconds`."""
        self.done = False
        """Whether a limit has been reached and the workers have had their time to leave."""
        self._limits, self._publish_seconds = limits, publish_seconds
        self._session, self._target = session, target
        self._progress, self._tracker = session.progress, session.tracker
        self._members = Members(session.folder.path)
        self._evaluations = TargetEvaluations(evaluations, self._weights)
        self._schedule = EvaluationSchedule(rules, self._evaluations, session)
        self._saved_version: int | None = None
        self._next_publication = self._next_row = 0.0
        self._closing_time = math.inf
        self._evaluated_finally = False

    def on_upload(self, header: SyncHeader, address: str) -> None:
        self._announce(self._members.uploaded(header, address))
        episodes, target = [Episode(*episode) for episode in header.episodes], self._target
        collected = Collected(0, steps=header.steps, episodes=episodes, busy_seconds=header.acting_seconds)
        self._tracker.collected(collected, header.worker, lag=max(0, target.version - 1 - header.version))
        # Each worker is a learner too, so the share of time spent learning is their mean.
        busy_seconds = header.learning_seconds / len(self._members.present())
        self._tracker.trained(
            Trained(target.updates, header.updates, header.metrics, busy_seconds=busy_seconds)
        )
        self._check_limits()

    def on_leave(self, name: str) -> None:
        self._announce(self._members.left(name))

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """Evaluates, checks the limits and saves in the background, for as long as the web app runs."""
        stopping = asyncio.Event()

        async def maintain() -> None:
            while not stopping.is_set():
                await asyncio.sleep(SAVE_SECONDS)
                self._evaluate()
                self._check_limits()
                await self._save_if_changed()

        with closing(self._evaluations):
            maintenance = asyncio.create_task(maintain())
            yield
            stopping.set()
            await maintenance

    def save(self) -> None:
        self._tracker.write_row(self._members.status())
        self._write(*self._snapshot())

    def _announce(self, text: str | None) -> None:
        if text:
            self._tracker.notice(Notice(text))
            self._next_row = 0.0

    def _evaluate(self) -> None:
        try:
            if report := self._evaluations.take_result():
                self._schedule.evaluated(report)
                self._saved_version = None
        # A failure of the hub's own environment must not take the hub away from its workers.
        except Exception as error:
            self._tracker.warn("evaluation", f"the hub cannot evaluate ({type(error).__name__}: {error})")
        if not self._target.finished:
            self._schedule.evaluate_if_due()

    def _check_limits(self) -> None:
        limits, progress = self._limits, self._progress
        if not self._target.finished and (
            self._schedule.winning_weights
            or progress.env_steps >= (limits.steps or math.inf)
            or self._tracker.seconds >= (limits.seconds or math.inf)
        ):
            self._target.finish()
            self._closing_time = time.monotonic() + LEAVE_TIMEOUT_SECONDS
            self._tracker.notice(Notice("The run has reached its limit, so the workers are asked to stop."))
        if not self._target.finished or self._evaluations.evaluating:
            return
        if self._members.present() and time.monotonic() < self._closing_time:
            return
        if self._schedule.enabled and not self._schedule.winning_weights and not self._evaluated_finally:
            self._evaluated_finally = True
            self._schedule.evaluate(self._weights())
        else:
            self.done = True

    async def _save_if_changed(self) -> None:
        # A row is written now and then even while no worker uploads.
        if self._tracker.row_due or time.monotonic() >= self._next_row:
            self._next_row = time.monotonic() + HEARTBEAT_SECONDS
            self._tracker.write_row(self._members.status())
        try:
            if self._saved_version != self._target.version:
                await asyncio.to_thread(self._write, *self._snapshot())
            if time.monotonic() >= self._next_publication:
                self._next_publication = time.monotonic() + self._publish_seconds
                self._session.folder.publish()
            self._session.watch_uploads()
        except (OSError, RunError) as error:
            self._tracker.warn("save", f"cannot save the target weights ({error}); trying again")

    def _weights(self) -> Weights:
        arrays = self._target.arrays.items()
        acting = {name.removeprefix("model."): array for name, array in arrays if name.startswith("model.")}
        return Weights(acting, self._target.updates, self._progress.env_steps)

    def _snapshot(self) -> tuple[Progress, State, Weights]:
        self._tracker.mark_logs()
        state = {name: getattr(self._target, name) for name in ("arrays", "version", "updates")}
        return copy.deepcopy(self._progress), state, self._schedule.winning_weights or self._weights()

    def _write(self, progress: Progress, state: State, policy: Weights) -> None:
        self._session.save(progress, {"hub": state}, policy)
        self._saved_version = state["version"]
