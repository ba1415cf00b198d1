"""The hub's folder: it is a run's folder, so the page, wandb and `paceline eval` all work on it."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import asdict

from paceline.core.data import Weights
from paceline.core.errors import RunError
from paceline.core.reports import Collected, Episode, Notice, Trained
from paceline.platform.hub.task import describe_task, worker_plan
from paceline.platform.plan import Plan
from paceline.platform.runtimes.base import Gauges, WorkerStatus
from paceline.platform.session import Session
from paceline.platform.tracking.progress import Progress
from paceline.web.hub import Target
from paceline.web.wire import Arrays, Note

SAVE_SECONDS = 1.0
HEARTBEAT_SECONDS = 30.0
PRESENT_SECONDS = 120.0
MAX_WORKERS_SHOWN = 1_000
CALIBRATION_STEPS = 500


def initial_weights(plan: Plan) -> Arrays:
    """After one update on a short random warm-up, so that all workers share the scales fitted to it."""
    from paceline.platform.runtimes.inline import InlineRuntime

    config = plan.config
    own = {
        "algo": asdict(config.algo),
        "env": asdict(config.env) | {"native_vector": False},
        "seed": config.seed,
        "replay": {"warmup": CALIBRATION_STEPS, "capacity": 2 * CALIBRATION_STEPS},
        "learner": {"group": 1, "device": "cpu"},
    }
    with closing(InlineRuntime(worker_plan(describe_task(plan), own, "hub"))) as runtime:
        runtime.start(None, 0)
        while not any(isinstance(report, Trained) and report.updates for report in runtime.advance(0, 1)):
            pass
        return runtime.shared_arrays()


class Keeper:
    """Logs each upload, and saves the target within a second of a change."""

    def __init__(self, plan: Plan, session: Session, target: Target) -> None:
        self._plan, self._target = plan, target
        self._folder, self._checkpoints = session.folder, session.checkpoints
        self._progress, self._tracker = session.progress, session.tracker
        self._watch_uploads = session.watch_uploads
        self._workers: dict[str, WorkerStatus] = {}
        self._stored: dict[str, int] = {}
        self._saved_version: int | None = None
        self._next_publication = self._next_heartbeat = 0.0

    def on_upload(self, note: Note, address: str) -> None:
        name, target = note.worker, self._target
        known = self._workers.pop(name, None)
        if known is None or known.restarts != note.restarts:
            self._tracker.notice(Notice(f"{name} {'restarted on' if known else 'joined from'} {address}."))
        self._workers[name], self._stored[name] = (
            WorkerStatus(name, address, note.restarts, time.time()),
            note.stored,
        )
        if len(self._workers) > MAX_WORKERS_SHOWN:
            longest_silent = next(iter(self._workers))
            del self._workers[longest_silent], self._stored[longest_silent]

        episodes = [Episode(*episode) for episode in note.episodes]
        collected = Collected(0, steps=note.steps, episodes=episodes, busy_seconds=note.acting_seconds)
        self._tracker.collected(collected, name, lag=max(0, target.version - 1 - note.version))
        # Each worker is a learner too, so the share of time spent learning is their mean.
        busy_seconds = note.learning_seconds / len(self._present())
        self._tracker.trained(Trained(target.updates, note.updates, note.metrics, busy_seconds=busy_seconds))

    @asynccontextmanager
    async def keeping(self, _: object) -> AsyncIterator[None]:
        """The app's lifespan."""
        stopping = asyncio.Event()

        async def keep() -> None:
            while not stopping.is_set():
                await asyncio.sleep(SAVE_SECONDS)
                await self._save_if_changed()

        task = asyncio.create_task(keep())
        yield
        stopping.set()
        await task

    async def _save_if_changed(self) -> None:
        if self._tracker.row_due or time.monotonic() >= self._next_heartbeat:  # also while nobody uploads
            self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            self._tracker.write_row(self._gauges())
        try:
            if self._saved_version != self._target.version:
                await asyncio.to_thread(self._write, *self._snapshot())
            if time.monotonic() >= self._next_publication:
                self._next_publication = time.monotonic() + self._plan.config.checkpoint.seconds
                self._folder.publish()
            self._watch_uploads()
        except (OSError, RunError) as error:
            self._tracker.warn("save", f"cannot save the target ({error}); trying again")

    def save(self) -> None:
        self._tracker.write_row(self._gauges())
        self._write(*self._snapshot())

    def _snapshot(self) -> tuple[Progress, Target]:
        self._tracker.mark_logs()
        return copy.deepcopy(self._progress), copy.copy(self._target)

    def _write(self, progress: Progress, target: Target) -> None:
        acting = {
            name.removeprefix("model."): a for name, a in target.arrays.items() if name.startswith("model.")
        }
        state = {"hub": {"arrays": target.arrays, "version": target.version, "updates": target.updates}}
        self._checkpoints.save(
            self._plan, progress, state, Weights(acting, target.updates, progress.env_steps)
        )
        self._saved_version = target.version

    def _present(self) -> list[str]:
        now = time.time()
        return [name for name, worker in self._workers.items() if now - (worker.seen or 0) < PRESENT_SECONDS]

    def _gauges(self) -> Gauges:
        present = self._present()
        stored = sum(self._stored[name] for name in present) // max(1, len(present))
        return Gauges(len(present), stored, sorted(self._workers.values()))
