"""One run from start to end: its folder, a resume, the runtime, the loop and the summary."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from paceline.core.errors import RunError, Stopped
from paceline.core.reports import Notice
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.loop import Loop
from paceline.platform.plan import Plan
from paceline.platform.runtimes.base import Runtime
from paceline.platform.runtimes.ray.cluster import on_cluster, ray_session
from paceline.platform.runtimes.resources import check_replay_fits, machine_memory
from paceline.platform.signals import StopRequest
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints, changed_settings, check_compatible
from paceline.platform.storage.folder import RunFolder, locate, open_for_writing
from paceline.platform.storage.replay_files import load_replay
from paceline.platform.tracking.display import Display
from paceline.platform.tracking.progress import Progress
from paceline.platform.tracking.tracker import Tracker
from paceline.platform.tracking.wandb_process import choose_mode


def train(plan: Plan, started: float) -> dict[str, Any]:
    """Returns the summary. `started` is when the command began, by `time.monotonic`."""
    config = plan.config
    config.run.dir = locate(config.run.dir, f"{config.algo.name}_{config.env.id}")
    check_machine(plan)
    with open_for_writing(config.run.dir, config.run.resume) as folder:
        return train_in(folder, plan, started)


def check_machine(plan: Plan) -> None:
    """What can be refused before anything is written or started."""
    config = plan.config
    choose_mode(config.wandb)
    if config.runtime.name == "inline" or not on_cluster(plan):
        check_replay_fits(plan, plan.shards, machine_memory(), "this machine")
        if config.learner.device == "cuda":
            from paceline.learners.trainer import choose_device

            choose_device("cuda")


def train_in(folder: RunFolder, plan: Plan, started: float, prefix: str = "") -> dict[str, Any]:
    with StopRequest() as stop, closing(Display(plan.config.run, prefix)) as display:
        checkpoints = Checkpoints(folder.path, display.say)
        if saved := checkpoints.latest():
            check_compatible(saved, plan, "Resume with the run's own settings, or choose another run.dir.")
        progress = Progress(**saved.manifest["progress"]) if saved else Progress()
        progress.resumes = plan.resumes = progress.resumes + bool(saved)
        folder.forget_summary()
        folder.write_config(plan.settings())
        tracker = Tracker(plan, folder.path, folder.location.rpartition("/")[2], progress, display)
        status = "failed"
        try:
            folder.publish()
            tracker.notice(Notice(_opening_line(plan, folder, saved)))
            with _open_runtime(plan) as runtime:
                runtime.start(saved.read("state") if saved else None, progress.env_steps)
                if saved:
                    _restore_replay(plan, runtime, checkpoints, tracker)
                Loop(plan, runtime, folder, checkpoints, progress, tracker, stop).run()
                status = "stopped" if stop.signal_number else "finished"
                # Already here, because a supervisor's SIGKILL may not wait for Ray and wandb to close.
                folder.write_summary(_summary(status, progress, tracker, started))
        except Stopped:
            status = "stopped"
            raise
        except Exception:
            if not stop.signal_number:
                raise
            status = "stopped"  # the signal reached Ray's own processes too
        finally:
            tracker.close(failed=status == "failed")
            summary = _close_folder(folder, _summary(status, progress, tracker, started))
        score = "" if progress.eval_return is None else f", evaluation return {progress.eval_return:,.1f}"
        display.say(
            f"{status.capitalize()} after {progress.env_steps:,} steps and {summary['seconds']:.0f} s{score}. "
            f"Saved in {hide_secrets(folder.location)}"
        )
        if stop.signal_number:
            raise Stopped(stop.signal_number)
        return summary


@contextmanager
def _open_runtime(plan: Plan) -> Iterator[Runtime]:
    """Imports only the runtime that is used: inline works without Ray, and a Ray driver without torch."""
    with ExitStack() as stack:
        runtime: Runtime
        if plan.config.runtime.name == "inline":
            from paceline.platform.runtimes.inline import InlineRuntime

            runtime = InlineRuntime(plan)
        else:
            stack.enter_context(ray_session(plan))
            from paceline.platform.runtimes.ray.runtime import RayRuntime

            runtime = RayRuntime(plan)
        yield stack.enter_context(closing(runtime))


def _restore_replay(plan: Plan, runtime: Runtime, checkpoints: Checkpoints, tracker: Tracker) -> None:
    if not plan.replay_needs:
        return
    bundle = checkpoints.replay()
    stored = load_replay(bundle, plan, runtime) if bundle else 0
    runtime.limiter.refill(stored)
    text = (
        f"Loaded {stored:,} transitions into replay."
        if stored
        else "No replay was saved, so it warms up again."
    )
    tracker.notice(Notice(text))


def _opening_line(plan: Plan, folder: RunFolder, saved: Bundle | None) -> str:
    config = plan.config
    what = (
        f"{config.algo.name} on {config.env.id} ({config.runtime.name}), in {hide_secrets(folder.location)}"
    )
    if not saved:
        return f"Training {what}"
    changes = changed_settings(saved, plan)
    changed = [
        f"{key} {old} -> {new}" for key, (old, new) in changes.items() if key not in ("run.resume", "run.dir")
    ]
    steps = saved.manifest["progress"]["env_steps"]
    return f"Resuming {what}, from step {steps:,}" + (f". Changed: {', '.join(changed)}" if changed else "")


def _summary(status: str, progress: Progress, tracker: Tracker, started: float) -> dict[str, Any]:
    counters = ("env_steps", "updates", "eval_return", "restarts", "lost_transitions")
    times = {"seconds": time.monotonic() - started, "train_seconds": tracker.train_seconds}
    return {"status": status, **{name: getattr(progress, name) for name in counters}, **times}


def _close_folder(folder: RunFolder, summary: dict[str, Any]) -> dict[str, Any]:
    try:
        folder.write_summary(summary)
        folder.publish()
    except OSError as error:
        if summary["status"] != "failed":  # else the error on its way says more
            raise RunError(f"Cannot write the run's summary: {error}") from error
    return summary
