"""One training run from start to end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from typing import Any

from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Notice
from paceline.platform.config.schema import Config
from paceline.platform.planning import memory
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.runtimes.evaluator import check_filming
from paceline.platform.runtimes.ray.cluster import on_cluster, ray_session
from paceline.platform.storage.folder import RunFolder, locate, open_for_writing
from paceline.platform.tracking.sinks import check_sinks
from paceline.platform.tracking.tracker import Callback
from paceline.platform.training.loop import TrainingLoop
from paceline.platform.training.replay_files import Recipe, load_replay
from paceline.platform.training.session import Session, open_session


def train(plan: Plan, started: float, callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    """Returns the summary. `started` is when the command began, by `time.monotonic`."""
    config = plan.config
    if config.run.resume and config.run.dir is None:
        raise UsageError("run.resume=true needs to know which run. Add run.dir=FOLDER.")
    config.run.dir = locate(config.run.dir, f"{config.algo.name}_{config.env.id}")
    check_machine(plan)
    with open_for_writing(config.run.dir, config.run.resume) as folder:
        return train_in(folder, plan, started, callbacks=callbacks)


def check_machine(plan: Plan) -> None:
    """What can be refused before anything is written or started."""
    config = plan.config
    check_sinks(plan)
    check_filming(plan)
    if config.runtime.name == "inline" or not on_cluster(plan):
        available = memory.machine_memory()
        memory.check_learner_fits(plan, available, "this machine")
        if plan.shards:
            memory.check_replay_fits(plan.shards * memory.least_shard_bytes(plan), available, "this machine")
        memory.check_actors_fit(plan, config.actors.count, available, "this machine")
        if config.learner.device == "cuda":
            from paceline.learners.execution.trainer import choose_device

            choose_device("cuda")


def train_in(
    folder: RunFolder,
    plan: Plan,
    started: float,
    prefix: str = "",
    open_runtime: Callable[[], AbstractContextManager[Runtime]] | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    with (
        open_session(folder, plan, started, "learner", prefix) as session,
        open_runtime() if open_runtime else _open_runtime(plan) as runtime,
    ):
        session.tracker.callbacks = callbacks
        _start(plan, runtime, session)
        TrainingLoop(plan, runtime, session).run()
        session.write_summary()  # a supervisor's SIGKILL may not wait for Ray and wandb to close
    return folder.summary()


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


def _as_trained(plan: Plan, session: Session) -> Config:
    """Returns the present config with the checkpoint's settings for the algorithm and for clipping."""
    stored, config = session.stored_settings, plan.config
    algo = replace(
        config.algo, **{name: value for name, value in stored["algo"].items() if name in asdict(config.algo)}
    )
    return replace(config, algo=algo, env=replace(config.env, clip_rewards=stored["env"]["clip_rewards"]))


def _start(plan: Plan, runtime: Runtime, session: Session) -> None:
    """Starts the runtime from what the session has saved, without any returns that other settings made."""
    state, session.state = session.state, None  # It is not worth keeping in memory for a week.
    if not (state and plan.shards):
        return runtime.start(state, session.progress.env_steps)
    present, trained = Recipe.of(plan.config), Recipe.of(_as_trained(plan, session))
    runtime.start(
        {"learner": state["learner"]} if trained.other_returns(present) else state, session.progress.env_steps
    )
    stored, text = 0, "No replay was saved, so it warms up again."
    if bundle := session.checkpoints.replay():
        recipe = Recipe(**bundle.manifest["recipe"]) if "recipe" in bundle.manifest else trained
        if changed := recipe.other_returns(present):
            text = (
                f"The saved replay holds returns for another {' and '.join(changed)}, so it warms up again."
            )
        else:
            try:
                stored = load_replay(bundle, recipe.priority_exponent, plan, runtime)
            except WorkerLost as error:
                raise RunError(f"Cannot load the saved replay, because {error}. Resume again.") from error
            text = f"Loaded {stored:,} transitions into replay."
    runtime.refill(stored)
    session.tracker.notice(Notice(text))
