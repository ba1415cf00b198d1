"""Opens a run's folder for one command: reads what was saved, sets up the logs, and closes them again."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from paceline.core.data import State
from paceline.core.errors import Stopped, UsageError
from paceline.core.recurrence import remembers
from paceline.core.reports import TOTAL_PREFIX, Notice, format_return
from paceline.core.schedules import highest
from paceline.platform.config.known_factories import remember_factory
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.chosen_policy import chosen_bundle
from paceline.platform.planning.environments import name_guessed_bound
from paceline.platform.planning.fingerprint import code_fingerprint
from paceline.platform.planning.left_out import critic_only_notices, left_out_notices, picking_notices
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import (
    Stored,
    changed_evaluation,
    changed_settings,
    check_compatible,
    describe_plan,
    stored_settings,
)
from paceline.platform.planning.unread import name_unread_settings
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder
from paceline.platform.storage.migrations import judging_code
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.display import ProgressDisplay
from paceline.platform.tracking.sinks import open_sinks
from paceline.platform.tracking.tracker import Tracker, TrackerSettings
from paceline.platform.training.criterion import Criterion
from paceline.platform.training.failed_start import describe_error
from paceline.platform.training.limit_checks import TOPIC as LIMITS_TOPIC
from paceline.platform.training.session import Session
from paceline.platform.training.signals import StopRequest
from paceline.platform.training.warm_start import warm_start


@contextmanager
def open_session(
    folder: RunFolder, plan: Plan, started: float, owner: str = "learner", prefix: str = ""
) -> Iterator[Session]:
    """Opens a session on the folder, and raises `Stopped` at the end if a signal arrived.

    `owner` is "learner" or "hub", and says whose state a checkpoint in the folder must hold.
    """
    limits = plan.config.run if owner == "learner" else None
    with StopRequest() as stop, closing(ProgressDisplay(limits, prefix)) as display:
        checkpoints = Checkpoints(folder.path, display.say)
        saved = checkpoints.latest()
        plan = resolve(plan.values, Stored.resuming(saved)) if saved else plan
        state = _read_state(saved, plan, owner) if saved else None
        notices = []
        if plan.config.run.init_from and not saved:
            plan, state, text = warm_start(plan.config.run.init_from, plan)
            notices.append(text)
        dataset = plan.dataset  # A refusal of it must come before anything in the folder has changed.
        progress = Progress(**saved.manifest["progress"]) if saved else Progress()
        progress.resumes = plan.resumes
        code, loss = code_fingerprint(plan), _loss_since_checkpoint(folder, progress)
        _keep_warnings(folder, progress)
        progress.warnings.pop(LIMITS_TOPIC, None)  # This command's end judges the limits anew.
        progress.multipliers = {
            n: own for n, own in progress.multipliers.items() if n in plan.config.algo.limits
        }
        progress.warm_started |= bool(plan.config.run.init_from or plan.config.data.path)
        notices += _choose_comparable_best(checkpoints, plan, progress)
        if dataset:
            kind = "sequences" if remembers(plan.config.algo) else "transitions"
            notices.append(f"Loaded {dataset.size:,} {kind} from data.path.")
        if plan.config.algo.self_play:
            notices.append("The policy plays itself and its earlier weights, and is scored against those.")
        notices += left_out_notices(plan.codec, plan.config.env.leave_out)
        notices += critic_only_notices(plan.config.algo) + picking_notices(plan.task)
        config, settings, name = plan.config, plan.settings(), folder.location.rpartition("/")[2]
        remember_factory(config.env.id)
        folder.begin_command(settings, code)
        sinks = partial(
            open_sinks, config.wandb, config.run.tensorboard, settings, folder.path, name, progress.run_id
        )
        tracker = Tracker(tracker_settings(plan, owner), folder.path, progress, display, started, sinks)
        session = Session(
            plan,
            folder,
            checkpoints,
            state,
            progress,
            tracker,
            stop,
            started,
            stored_settings(saved) if saved else {},
            describe_plan(plan) | {"code": code},
            config.checkpoint.keep,
            _best_so_far(checkpoints, code, progress) if config.eval.every else None,
        )
        failure: BaseException | None = None
        try:
            unread = name_unread_settings(plan, in_sweep=bool(prefix))
            remarks = plan.choice, *unread, *name_guessed_bound(config, plan.source), *notices
            for text in filter(None, (_opening_line(plan, folder, saved), *remarks)):
                tracker.notice(Notice(text))
            if loss:
                tracker.notice(loss)
            yield session
        except Stopped as stopped:
            stop.signal_number = stopped.signal_number
        except BaseException as error:
            # A signal to the whole process group also ends simulators, which causes errors of its own.
            if not stop.signal_number:
                failure = error
                raise
            tracker.warn("stop", f"while stopping: {str(error).partition(chr(10))[0]}")
        finally:
            reason = f": {describe_error(failure).partition(chr(10))[0]}" if failure else "."
            tracker.log_event(f"{session.status(failure).capitalize()} after {progress.describe()}{reason}")
            chosen = chosen_bundle(checkpoints) if config.wandb.artifact else None
            tracker.close(failure is not None, session.score, chosen.path if chosen else None)
            summary = session.write_summary(failure)
        display.say(_closing_line(session, summary, Criterion(config.eval.best_by).name))
        if stop.signal_number:
            raise Stopped(stop.signal_number)


def tracker_settings(plan: Plan, owner: str) -> TrackerSettings:
    config, path = plan.config, plan.data_path
    own_setup = "inline" if path.actor_workers and not path.crosses_processes else path.label
    return TrackerSettings(
        gamma=highest(config.algo.gamma),
        batch_size=config.algo.batch_size,
        eval_max_steps=config.eval.max_steps,
        replay_capacity=path.shards.capacity_in_steps,
        eval_episodes=config.eval.episodes,
        is_game=plan.task.agents > 1,
        setup="hub" if owner == "hub" else own_setup,
    )


def _read_state(saved: Bundle, plan: Plan, owner: str) -> State:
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
    progress.evaluated_updates = None
    if best:
        checkpoints.set_best_aside()
        progress.eval_return = progress.confirmed_return = None
        yield f"The best policy so far was judged with another {key}, and moves to checkpoints/former-best-*."
    if checkpoints.bring_best_back(lambda former: not changed_evaluation(former, plan)):
        yield "A former best policy was judged with these settings, so it is the best again."


def _best_so_far(checkpoints: Checkpoints, code: str | None, progress: Progress) -> dict[str, Any] | None:
    """Returns the best policy's manifest. What other code has measured of it no longer counts."""
    if (best := checkpoints.best()) is None:
        return None
    if judging_code(best.manifest, code) == code:
        return best.manifest
    progress.evaluated_updates = progress.confirmed_return = None
    return best.manifest | {"starts": None, "score": None}


def _keep_warnings(folder: RunFolder, progress: Progress) -> None:
    """Adds the warnings that the command before gave after its last checkpoint."""
    told = folder.summary() or folder.status()
    progress.warnings |= zip(told.get("warning_topics", []), told.get("warnings", []), strict=False)


def _loss_since_checkpoint(folder: RunFolder, progress: Progress) -> Notice | None:
    """Returns a notice of the training that the command before had logged and not saved, if it was killed."""
    if not (status := folder.status()):
        return None
    steps, updates = (
        max(0, status.get(name, 0) - getattr(progress, name)) for name in ("env_steps", "updates")
    )
    if steps or updates:
        seconds = max(0.0, status["uptime"] - progress.seconds)
        text = (
            f"At least {steps:,} steps, {updates:,} updates and {seconds:.1f} s were not saved, and are lost."
        )
        return Notice(text, lost_updates=updates, lost_seconds=seconds)
    if folder.summary():
        return None
    return Notice("The command before was killed. Nothing that it had logged is lost.")


def _closing_line(session: Session, summary: dict[str, Any], measure: str) -> str:
    text = (
        f"{summary['status'].capitalize()} after {session.progress.describe()} and {summary['seconds']:.0f} s"
    )
    if summary["eval_return"] is not None:
        text += f", evaluation return {format_return(summary['eval_return'])}"
        if interval := summary["eval_interval"]:
            text += f" (95% interval {' to '.join(map(format_return, interval))})"
        if measure != "return" and summary["eval_measure"] is not None:
            text += f" and {measure} {format_return(summary['eval_measure'])}"
        for name, budget in session.plan.config.algo.limits.items():
            mean = summary["eval_stats"].get(TOTAL_PREFIX + name, 0.0)
            text += f", {TOTAL_PREFIX}{name} {mean:.6g} against a budget of {budget:g}"
        text += f" for the best policy, of step {summary['best_step']:,}"
    elif session.best:
        text += ". The best policy has no score yet, which `paceline eval` gives"
    if summary["lost_updates"]:
        text += (
            f". {summary['lost_updates']:,} updates and {summary['lost_seconds']:.1f} s were lost on the way"
        )
    return f"{text}. Saved in {hide_secrets(session.folder.location)}"


def _opening_line(plan: Plan, folder: RunFolder, saved: Bundle | None) -> str:
    what = f"{plan.config.algo.name} on {plan.config.env.id} in {hide_secrets(folder.location)}"
    if not saved:
        nothing = ", from the start, since it holds no checkpoint to resume" if plan.config.run.resume else ""
        return f"Training {what}{nothing}"
    changes = changed_settings(saved, plan).items()
    changed = [f"{key} {old} -> {new}" for key, (old, new) in changes if key not in ("run.resume", "run.dir")]
    steps = Progress(**saved.manifest["progress"]).step
    return f"Resuming {what}, from step {steps:,}" + (f". Changed: {', '.join(changed)}" if changed else "")
