"""Opens a run's folder for one command: reads what was saved, sets up the logs, and writes the summary."""

import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from paceline.core.data import State, Weights
from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.recurrence import remembers
from paceline.core.reports import Notice, format_return
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.stored_settings import (
    changed_evaluation,
    changed_settings,
    check_compatible,
    describe_plan,
    inherit_settings,
    stored_settings,
)
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.display import ProgressDisplay
from paceline.platform.tracking.sinks import open_sinks
from paceline.platform.tracking.tracker import Tracker, TrackerSettings
from paceline.platform.training.signals import StopRequest
from paceline.platform.training.warm_start import warm_start


@dataclass
class Session:
    """The open folder, checkpoints, counters and logs that one command uses while it works on a run."""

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
    late_upload: int = 0
    """The number of the latest upload to object storage that was late, or 0 if none is."""

    def save(self, progress: Progress, state: State, policy: Weights) -> None:
        self.checkpoints.save(self.description, progress, state, policy, self.checkpoints_kept)

    def save_best(self, policy: Weights, eval_return: float, measure: float | None) -> None:
        self.checkpoints.save_best(self.description, policy, eval_return, measure)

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

    def write_summary(self, error: BaseException | None = None) -> dict[str, Any]:
        """`error` is why the run failed, if it did."""
        summary = {
            "status": self.status(error),
            "error": error and _describe(error),
            "warnings": list(self.tracker.warnings.values()),
            **{name: getattr(self.progress, name) for name in ("env_steps", "updates", "eval_return")},
            **{name: getattr(self.progress, name) for name in ("episodes", "restarts", "lost_transitions")},
            "device": self.tracker.device,
            "seconds": time.monotonic() - self.started,
            "first_update_seconds": self.tracker.first_update_seconds,
            "train_seconds": self.tracker.train_seconds,
        }
        try:
            self.folder.write_summary(summary)
            self.folder.publish_and_wait()
        except (OSError, RunError) as trouble:
            if not error:  # If the run has failed, its own error is the one to report.
                raise RunError(f"Cannot finish writing the run: {trouble}") from trouble
        return summary


@contextmanager
def open_session(
    folder: RunFolder, plan: Plan, started: float, owner: str, prefix: str = ""
) -> Iterator[Session]:
    """Opens a session on the folder, and raises `Stopped` at the end if a signal arrived.

    `owner` is "learner" or "hub", and says whose state a checkpoint in the folder must hold.
    """
    limits = plan.config.run if owner == "learner" else None
    with StopRequest() as stop, closing(ProgressDisplay(limits, prefix)) as display:
        checkpoints = Checkpoints(folder.path, display.say)
        saved = checkpoints.latest()
        state = _read_state(saved, plan, owner) if saved else None
        progress = Progress(**saved.manifest["progress"]) if saved else Progress()
        progress.resumes = plan.resumes = progress.resumes + bool(saved)
        notices = list(_choose_comparable_best(checkpoints, plan, progress))
        if plan.config.run.init_from and not saved:
            state, text = warm_start(plan.config.run.init_from, plan)
            notices.append(text)
        if plan.dataset:
            kind = "sequences" if remembers(plan.config.algo) else "transitions"
            notices.append(f"Loaded {plan.dataset.size:,} {kind} from data.path.")
        if left_out := plan.codec.left_out:
            notices.append(f"The networks do not see {', '.join(left_out)}, which is not an array.")
        folder.forget_summary()
        folder.write_config(plan.settings())
        name, config = folder.location.rpartition("/")[2], plan.config
        sinks = partial(
            open_sinks,
            config.wandb,
            config.run.tensorboard,
            plan.settings(),
            folder.path,
            name,
            progress.run_id,
        )
        tracker = Tracker(tracker_settings(plan, owner), folder.path, progress, display, started, sinks)
        session = Session(
            folder,
            checkpoints,
            state,
            progress,
            tracker,
            stop,
            started,
            stored_settings(saved) if saved else {},
            describe_plan(plan),
            config.checkpoint.keep,
        )
        failure: BaseException | None = None
        try:
            for text in (_opening_line(plan, folder, saved), *notices):
                tracker.notice(Notice(text))
            yield session
        except Stopped as stopped:
            stop.signal_number = stopped.signal_number
        except BaseException as error:
            # A signal to the whole process group also ends Ray's processes, which causes errors of its own.
            if not stop.signal_number:
                failure = error
                raise
            tracker.warn("stop", f"while stopping: {str(error).partition(chr(10))[0]}")
        finally:
            reason = f": {_describe(failure).partition(chr(10))[0]}" if failure else "."
            tracker.log_event(f"{session.status(failure).capitalize()} after {progress.describe()}{reason}")
            best = checkpoints.best() if plan.config.wandb.artifact else None
            tracker.close(failed=failure is not None, policy=best.path if best else None)
            summary = session.write_summary(failure)
        evaluated = progress.eval_return
        score = "" if evaluated is None else f", evaluation return {format_return(evaluated)}"
        display.say(
            f"{summary['status'].capitalize()} after {progress.describe()} and "
            f"{summary['seconds']:.0f} s{score}. Saved in {hide_secrets(folder.location)}"
        )
        if stop.signal_number:
            raise Stopped(stop.signal_number)


def tracker_settings(plan: Plan, owner: str) -> TrackerSettings:
    config, path = plan.config, plan.data_path
    own_setup = "inline" if config.actors.count and not path.crosses_processes else path.label
    return TrackerSettings(
        gamma=config.algo.gamma,
        batch_size=config.algo.batch_size,
        eval_max_steps=config.eval.max_steps,
        replay_capacity=path.shards.capacity_in_steps,
        setup="hub" if owner == "hub" else own_setup,
    )


def _describe(error: BaseException) -> str:
    """Returns the message of one of Paceline's own errors, or the type, message and traceback of another."""
    text = str(error)
    if not isinstance(error, RunError | UsageError):
        text = f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error))}"
    return hide_secrets(text)


def _read_state(saved: Bundle, plan: Plan, owner: str) -> State:
    inherit_settings(saved, plan)
    check_compatible(saved, plan, "Resume with the run's own settings, or choose another run.dir.")
    if bool(stored_settings(saved)["actors"]["count"]) != bool(plan.config.actors.count):
        raise UsageError(
            "A run without actors counts updates and one with actors counts steps, so neither can resume the "
            "other. Choose another run.dir, and give this one as run.init_from."
        )
    state = saved.read("state")
    if owner not in state:
        raise UsageError(
            "A hub and a training run cannot go on from each other's folder. Choose another run.dir."
        )
    return state


def _choose_comparable_best(checkpoints: Checkpoints, plan: Plan, progress: Progress) -> Iterator[str]:
    """Keeps as the best only a policy that was judged by the plan's rules, and yields what it did."""
    if (best := checkpoints.best()) and not (key := changed_evaluation(best, plan)):
        return
    if best:
        checkpoints.set_best_aside()
        progress.eval_return = None
        yield f"The best policy so far was judged with another {key}, and moves to checkpoints/former-best-*."
    if checkpoints.bring_best_back(lambda former: not changed_evaluation(former, plan)):
        yield "A former best policy was judged with these settings, so it is the best again."


def _opening_line(plan: Plan, folder: RunFolder, saved: Bundle | None) -> str:
    what = f"{plan.config.algo.name} on {plan.config.env.id} in {hide_secrets(folder.location)}"
    if not saved:
        nothing = ", from the start, since it holds no checkpoint to resume" if plan.config.run.resume else ""
        return f"Training {what}{nothing}"
    changes = changed_settings(saved, plan).items()
    changed = [f"{key} {old} -> {new}" for key, (old, new) in changes if key not in ("run.resume", "run.dir")]
    steps = Progress(**saved.manifest["progress"]).step
    return f"Resuming {what}, from step {steps:,}" + (f". Changed: {', '.join(changed)}" if changed else "")
