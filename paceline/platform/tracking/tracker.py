"""The tracker, which passes the workers' reports on to the logs, the display and the sinks."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from paceline.core.data import Weights
from paceline.core.limits import MULTIPLIER_PREFIX
from paceline.core.reports import (
    CUT_EPISODES,
    Collected,
    Episode,
    Notice,
    Playing,
    RuntimeStatus,
    Served,
    Trained,
    count_cut,
    describe_cut,
)
from paceline.platform.storage.atomic import write_atomically
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.display import ProgressDisplay
from paceline.platform.tracking.health import HealthMonitor
from paceline.platform.tracking.journal import Journal
from paceline.platform.tracking.logs import JsonLines
from paceline.platform.tracking.sink import Sink
from paceline.platform.tracking.window import MetricsWindow, episode_means
from paceline.platform.tracking.worker_table import WorkerTable

Callback = Callable[[dict[str, float]], bool | None]
"""A function that gets each row of metrics, and ends the run by returning True."""


class TrackerSettings(NamedTuple):
    """The few settings that a run's metrics and warnings depend on."""

    gamma: float
    batch_size: int
    eval_max_steps: int
    replay_capacity: int
    """The transitions that all shards together can hold, which is 0 for a run without shards."""
    eval_episodes: int
    is_game: bool
    setup: str
    """The kind of run, by which the dashboard chooses its advice."""


class Tracker(Journal):
    """A journal that also keeps a run's counters, and turns its workers' reports into rows of metrics."""

    def __init__(
        self,
        settings: TrackerSettings,
        folder: Path,
        progress: Progress,
        display: ProgressDisplay,
        started: float,
        open_sinks: Callable[[int], list[Sink]],
    ) -> None:
        """`started` is when the command began, by `time.monotonic`.

        `open_sinks` is told how many bytes of metrics.jsonl earlier commands wrote.
        """
        super().__init__(folder, progress, display)
        self._started, self._earlier_seconds = started, progress.seconds
        self._settings, self._folder, self._worker_table = settings, folder, WorkerTable()
        self._metrics, self._episodes = (
            JsonLines(folder / f"{log}.jsonl", progress.log_bytes.get(log, 0))
            for log in ("metrics", "episodes")
        )
        self._window = MetricsWindow()
        self.health = HealthMonitor(settings.gamma, settings.is_game, progress, self.warn_once)
        self._first_step: float | None = None
        self._first_update: float | None = None
        self.train_seconds = 0.0
        self.callbacks: Sequence[Callback] = ()
        self.asked_to_end = False
        self.callback_error: Exception | None = None

        self._sinks = open_sinks(self._metrics.size)

    @property
    def seconds(self) -> float:
        """The seconds since this command's first step, which leaves out any wait for a cluster."""
        return time.monotonic() - self._first_step if self._first_step else 0.0

    @property
    def first_update_seconds(self) -> float | None:
        return self._first_update and self._first_update - self._started

    @property
    def row_due(self) -> bool:
        # Rows come every second at first and every 30 seconds later, which keeps a week's file small.
        return bool(self.seconds) and time.monotonic() - self._window.started >= min(
            30, max(1, self.seconds / 100)
        )

    def take(self, report: Collected | Trained | Served | Playing | Notice) -> None:
        match report:
            case Collected():
                self.collected(report)
            case Trained():
                self.trained(report)
            case Served():
                self._window.served(report)
            case Playing():
                self.playing(report)
            case Notice():
                self.notice(report)

    def collected(self, report: Collected, worker: str | None = None, lag: int | None = None) -> None:
        """Counts collected steps. A hub passes the `worker` and its `lag`, which the report does not hold."""
        progress, worker = self._progress, worker or f"actor {report.actor}"
        lag = max(0, progress.updates - report.version) if lag is None else lag
        if self._first_step is None:
            self._first_step = self._window.started = time.monotonic() - report.busy_seconds
        progress.env_steps += report.steps
        progress.episodes += len(report.episodes)
        progress.lost_transitions += report.lost
        self._window.collected(report, lag)
        if report.steps:
            self._worker_table.delivered(worker, report.steps, lag)
        if report.episodes:
            shared = {"env_steps": progress.env_steps, "worker": worker}
            self._append(
                self._episodes, *({**shared, "return": e.score, "length": e.length} for e in report.episodes)
            )
        if report.faults:
            self.warn("nan step", report.faults[0])
        for topic, text in report.warnings.items():
            self.warn_once(topic, text)
        self.health.collected(report)

    def trained(self, report: Trained, watch_health: bool = True) -> None:
        self._progress.updates = report.version
        self._progress.samples += report.updates * self._settings.batch_size
        self._window.trained(report)
        if report.updates:
            self._first_update = self._first_update or time.monotonic() - report.busy_seconds
            if self._first_step is None:  # The run has no actors.
                self._first_step = self._window.started = self._first_update
            self.train_seconds = time.monotonic() - self._first_update
        if report.skipped:
            self.warn("nan gradient", "the learner's gradient was NaN or infinite; the update was skipped")
        for topic, text in report.warnings.items():
            self.warn_once(topic, text)
        if watch_health:
            self.health.trained(report)

    def playing(self, report: Playing | None) -> None:
        """Shows how far an evaluation has come. None means that it is over."""
        episodes = self._settings.eval_episodes
        text = (
            f"evaluating: {report.episodes} of {episodes} episodes, {report.steps:,} steps" if report else ""
        )
        self._display.show_evaluation(text)

    def training_ended(self) -> None:
        self._display.training = False

    def check_cut(self, episodes: list[Episode]) -> int:
        """Returns how many evaluation episodes were cut short, and warns if any were."""
        if cut := count_cut(episodes):
            self.warn_once("cut", describe_cut(cut, len(episodes), self._settings.eval_max_steps))
        return cut

    def evaluated(self, weights: Weights, episodes: list[Episode], video: bytes | None = None) -> None:
        row = episode_means(episodes, "eval") | {"eval/weights_env_steps": weights.env_steps}
        self._progress.eval_return = fmean(episode.score for episode in episodes)
        if cut := self.check_cut(episodes):
            row[f"eval/{CUT_EPISODES}"] = cut
        self._write(row)
        if video:
            path = self._folder / "videos" / f"{weights.env_steps:012d}.mp4"
            with self._surviving_a_full_disk():
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(video)
                for sink in self._sinks:
                    sink.add_video(path, weights.env_steps)

    def confirmed(self, eval_return: float) -> None:
        self._write({"eval/confirmation_return": eval_return})

    def write_row(self, runtime: RuntimeStatus) -> None:
        """Logs the metrics gathered since the last row, and rewrites status.json."""
        progress, settings = self._progress, self._settings
        row: dict[str, float] = {
            key: getattr(progress, key) for key in ("episodes", "restarts", "lost_transitions")
        }
        row |= self._window.row(runtime.actors, settings.batch_size)
        if settings.replay_capacity:
            row |= {"replay/size": runtime.stored, "replay/fill": runtime.stored / settings.replay_capacity}
            if progress.samples and progress.env_steps > progress.warmup_steps:
                row["replay/ratio"] = progress.samples / (progress.env_steps - progress.warmup_steps)
        if runtime.short_of_memory:
            self.warn_once(
                "memory",
                f"these frames hardly compress or hold large sets, so replay keeps only {runtime.stored:,} "
                "transitions to stay within its memory. Lower replay.capacity, add nodes, or set "
                "replay.compress=false",
            )
        self._window = MetricsWindow(self._window)
        self._write(row)
        self._write_status(runtime)

    def keep_status_fresh(self, runtime: RuntimeStatus) -> None:
        """Takes the place of `write_row` once training has ended, when there are no metrics to log."""
        self._window = MetricsWindow()
        self._count_seconds()
        self._write_status(runtime)

    def _write_status(self, runtime: RuntimeStatus) -> None:
        status = {
            "time": time.time(),
            "uptime": self._progress.seconds,
            "workers": self._worker_table.rows(runtime.workers),
            **{key: getattr(self._progress, key) for key in ("env_steps", "updates", "eval_return")},
            **self.listed_warnings(),
            "setup": self._settings.setup,
        }
        with self._surviving_a_full_disk():
            write_atomically(self._folder / "status.json", json.dumps(status), durably=False)

    def mark_logs(self) -> None:
        """Records the logs' sizes for the next checkpoint, so that a resume can drop any later rows."""
        self._count_seconds()
        self._progress.log_bytes = {"metrics": self._metrics.size, "episodes": self._episodes.size}

    def close(self, failed: bool, score: dict[str, Any], policy: Path | None = None) -> None:
        """`policy` is the folder of a checkpoint that is to become an artifact."""
        for sink in self._sinks:
            sink.finish(failed, score, policy)
            for notice in sink.take_notices():
                self.notice(notice)
        for log in (self._metrics, self._episodes, self._events):
            log.close()

    def _count_seconds(self) -> None:
        self._progress.seconds = self._earlier_seconds + time.monotonic() - self._started

    def _write(self, row: dict[str, float]) -> None:
        self._count_seconds()
        row = {
            "env_steps": self._progress.env_steps,
            "updates": self._progress.updates,
            "time": time.time(),
            "seconds": self._progress.seconds,
            **row,
            **{MULTIPLIER_PREFIX + name: own["value"] for name, own in self._progress.multipliers.items()},
        }
        self._append(self._metrics, row)
        self._display.show(row, self.seconds)
        for sink in self._sinks:
            with self._surviving_a_full_disk():
                sink.log(row)
            for notice in sink.take_notices():
                self.notice(notice)
        for callback in self.callbacks:
            try:
                # Only True ends the run, because a callback like `file.write` returns a count.
                answer = callback(dict(row))
                self.asked_to_end |= answer is True or answer is np.True_
            except Exception as error:  # The error is raised once the run is saved.
                self.callbacks, self.callback_error, self.asked_to_end = (), error, True
                return
