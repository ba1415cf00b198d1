"""What one command holds open of a run, and how it writes checkpoints and the summary."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from paceline.core.data import State, Weights
from paceline.core.errors import DISK_FULL, RunError
from paceline.core.limits import score_excess
from paceline.core.reports import Notice
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.plan import Plan
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.tracker import Tracker
from paceline.platform.training.failed_start import describe_error
from paceline.platform.training.signals import StopRequest


@dataclass
class Session:
    """The open folder, checkpoints, counters and logs that one command uses while it works on a run."""

    plan: Plan
    """The command's plan, with what it takes over from the checkpoint or from `run.init_from`."""
    folder: RunFolder
    checkpoints: Checkpoints
    state: State | None
    """The state in the newest checkpoint, if there is one."""
    progress: Progress
    tracker: Tracker
    stop: StopRequest
    started: float
    stored_settings: dict[str, Any]
    """The settings of the newest checkpoint, or an empty dict if there is none."""
    description: dict[str, Any]
    """What each checkpoint's manifest says of this command's settings and environment."""
    checkpoints_kept: int
    best: dict[str, Any] | None
    """The manifest of the best policy so far, if there is one and this command evaluates."""
    replay_save: Future[None] | None = None
    """The latest save of replay, which may still be writing in the background."""
    late_upload: int = 0
    """The number of the latest upload to object storage that was late, or 0 if none is."""

    def save(self, progress: Progress, state: State, policy: Weights, interim: bool = False) -> None:
        manifest = {**self.description, "progress": asdict(progress), "interim": interim}
        self._making_room(partial(self.checkpoints.save, manifest, state, policy, self.checkpoints_kept))

    def save_best(self, policy: Weights, facts: Mapping[str, object]) -> None:
        """`facts` say how the policy was judged."""
        manifest = {**self.description, **facts, "step": policy.env_steps}
        self._making_room(partial(self.checkpoints.bests.write, manifest, [("policy", policy._asdict())], 1))
        self.best = manifest

    def amend_best(self, facts: Mapping[str, object]) -> None:
        assert self.best
        self.best |= {**facts, "code": self.description["code"]}
        judged = {key: self.best.get(key) for key in (*facts, "code", "score", "step")}
        self._making_room(partial(self.checkpoints.bests.amend, judged))

    def best_weights(self) -> Weights:
        bundle = self.checkpoints.best()
        assert bundle and self.best
        return Weights(**bundle.read("policy"))

    def amend_progress(self) -> None:
        self.tracker.mark_logs()
        self._making_room(partial(self.checkpoints.states.amend, {"progress": asdict(self.progress)}))

    def _making_room(self, write: Callable[[], None]) -> None:
        """Writes something for which replay, and then older interim states, give way on a full disk."""
        if _fits(write):
            return
        wait([self.replay_save] if self.replay_save else [])  # One that has filled the disk removes itself.
        if _fits(write):
            return
        if self.checkpoints.drop_replay():
            self.tracker.warn("room", "the disk is full, so the saved replay has made way for the weights")
        if not _fits(write):
            self.checkpoints.drop_older_interim()
            write()

    def watch_uploads(self) -> None:
        """Reports when a remote folder falls behind or catches up. Raises if another command took it over."""
        if uploader := self.folder.uploader:
            if trouble := uploader.trouble():
                self.late_upload = uploader.requested
                self.tracker.warn("upload", f"{trouble}; training goes on, and the upload is tried again")
            elif self.late_upload and uploader.completed >= self.late_upload:
                self.late_upload = 0
                self.tracker.notice(Notice(f"{hide_secrets(self.folder.location)} has caught up."))

    def status(self, error: BaseException | None) -> str:
        return "failed" if error else "stopped" if self.stop.signal_number else "finished"

    @property
    def score(self) -> dict[str, Any]:
        """What the chosen policy achieved on starts that did not choose it, under the summary's names."""
        best = self.best or {}
        names = "return", "interval", "measure", "measure_interval", "stats"
        return {f"eval_{name}": (best.get("score") or {}).get(name) for name in names} | {
            "best_step": best.get("step")
        }

    @property
    def _kept_limits(self) -> bool | None:
        """Whether the chosen policy kept its limits when it was chosen and scored, if it has both."""
        if not ((budgets := self.plan.config.algo.limits) and self.best and self.best.get("score")):
            return None
        return not (self.best["excess"] or score_excess(self.best["score"]["stats"], budgets))

    def write_summary(self, error: BaseException | None = None) -> dict[str, Any]:
        """`error` is why the run failed, if it did."""
        counters = "env_steps", "updates", "episodes", "restarts"
        losses = "lost_transitions", "lost_updates", "lost_seconds"
        summary = {
            "status": self.status(error),
            "error": error and describe_error(error),
            **self.tracker.listed_warnings(),
            **self.score,
            "kept_limits": self._kept_limits,
            **{name: getattr(self.progress, name) for name in (*counters, *losses)},
            "code": self.description["code"],
            "device": self.tracker.device,
            "seconds": time.monotonic() - self.started,
            "first_update_seconds": self.tracker.first_update_seconds,
            "train_seconds": self.tracker.train_seconds,
        }
        try:
            self._making_room(partial(self.folder.write_summary, summary))
            self.folder.publish_and_wait()
        except (OSError, RunError) as trouble:
            if not error:  # If the run has failed, its own error is the one to report.
                raise RunError(f"Cannot finish writing the run: {trouble}") from trouble
        return summary


def _fits(write: Callable[[], None]) -> bool:
    try:
        write()
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        return False
    return True
