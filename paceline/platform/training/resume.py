"""Starts a runtime from what its run has saved, leaving out returns that other settings produced."""

from dataclasses import asdict, replace

from paceline.core.errors import RunError
from paceline.core.reports import Notice
from paceline.platform.data_paths.base import ReturnSettings
from paceline.platform.data_paths.choice import data_path_for
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.storage.migrations import lacked_by_replay
from paceline.platform.training.multipliers import reward_weights
from paceline.platform.training.replay_files import ReplayFiles
from paceline.platform.training.replay_keeper import ReplayKeeper
from paceline.platform.training.session import Session


def start_runtime(runtime: Runtime, session: Session) -> ReplayKeeper | None:
    """Starts the runtime, and returns the keeper of its shards, or None if it has no replay."""
    # The session drops the saved state, which would otherwise stay in memory for the whole run.
    state, session.state = session.state, None
    plan, progress, path = session.plan, session.progress, session.plan.data_path
    returns = path.stored_returns(plan.config.env.clip_rewards)
    runtime.weigh(reward_weights(progress.multipliers, plan.config.algo.costs))
    files = ReplayFiles(runtime, path.shards.capacities, returns) if returns else None
    keeper = ReplayKeeper(files, session, plan.config.checkpoint.replay) if files else None
    if not (state and session.stored_settings and files and (trained := _returns_as_trained(plan, session))):
        runtime.start(state, progress.schedule_steps)
        return keeper
    # Saved actors hold unfinished returns, which are of no use with other settings.
    state = {"learner": state["learner"]} if trained.differences(files.returns) else state
    runtime.start(state, progress.schedule_steps)
    bundle = session.checkpoints.replay()
    if bundle and (lacked := lacked_by_replay(bundle.manifest, trained._asdict())):
        # It is stored, because the next checkpoint will hold this command's settings.
        session.checkpoints.replays.amend(lacked, bundle)
        bundle.manifest |= lacked
    try:
        stored, text = files.load(bundle, exactly=not path.crosses_processes)
    except WorkerLost as error:
        raise RunError(f"Cannot load the saved replay, because {error}. Resume again.") from error
    runtime.refill(stored)
    lost = progress.stored
    if bundle and stored:
        lost = min(lost, max(0, progress.env_steps - bundle.manifest["env_steps"]))
    session.tracker.notice(
        Notice(text + (f" The newest {lost:,} transitions are lost." if lost else ""), lost=lost)
    )
    return keeper


def _returns_as_trained(plan: Plan, session: Session) -> ReturnSettings | None:
    stored, algo = session.stored_settings, plan.config.algo
    algo = replace(algo, **{name: value for name, value in stored["algo"].items() if name in asdict(algo)})
    path = data_path_for(replace(plan.config, algo=algo), plan.task)
    return path.stored_returns(stored["env"]["clip_rewards"])
