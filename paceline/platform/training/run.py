"""One training run from start to end."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from paceline.core.errors import UsageError
from paceline.platform.planning import memory
from paceline.platform.planning.pairings import check_for_training
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import evaluation_factory
from paceline.platform.runtimes.base import Runtime
from paceline.platform.runtimes.evaluator import check_video
from paceline.platform.runtimes.ray.cluster import on_cluster, ray_session
from paceline.platform.runtimes.ray.embedded import keep_logs
from paceline.platform.storage.folder import RunFolder, locate, open_for_writing
from paceline.platform.tracking.sinks import check_sinks
from paceline.platform.tracking.tracker import Callback
from paceline.platform.training.evaluation_schedule import EvaluationRules, EvaluationSchedule
from paceline.platform.training.loop import TrainingLoop
from paceline.platform.training.opening import open_session
from paceline.platform.training.resume import start_runtime
from paceline.platform.training.session import Session


def train(plan: Plan, started: float, callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    """Trains, and returns the run's summary. `started` is when the command began, by `time.monotonic`."""
    config = plan.config
    if config.run.resume and config.run.dir is None:
        raise UsageError("run.resume=true needs to know which run. Add run.dir=FOLDER.")
    config.run.dir = locate(config.run.dir, f"{config.algo.name}_{config.env.id}")
    check_machine(plan)
    with open_for_writing(config.run.dir, config.run.resume) as folder:
        return train_in(folder, plan, started, callbacks=callbacks)


def check_tracking(plan: Plan) -> None:
    """Refuses the settings for wandb and TensorBoard that cannot work here."""
    config = plan.config
    check_sinks(config.wandb, config.run.tensorboard, evaluates=config.eval.every is not None)
    check_video(evaluation_factory(plan), config.env.id)


def check_machine(plan: Plan) -> None:
    """Refuses a plan that cannot run on this machine, before anything is written or started."""
    config = plan.config
    if config.runtime.name == "ray" and importlib.util.find_spec("ray") is None:
        raise UsageError("Ray is not installed. Run `pip install .` in your checkout, or set runtime=inline.")
    check_tracking(plan)
    check_for_training(plan)
    _ = plan.dataset  # Loading it checks it.
    if config.runtime.name == "inline" or not on_cluster(config.runtime.address):
        needs, available = memory.MemoryNeeds(plan.data_path), memory.machine_memory()
        needs.check_learner_fits(available, "this machine")
        needs.check_shards_fit(len(plan.data_path.shards.capacities), available, "this machine")
        needs.check_actors_fit(config.actors.count, available, "this machine")
        if config.learner.device == "cuda":
            from paceline.learners.execution.trainer import choose_device

            choose_device("cuda")


def train_in(
    folder: RunFolder,
    plan: Plan,
    started: float,
    prefix: str = "",
    open_runtime: Callable[[Session], AbstractContextManager[Runtime]] | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Trains in a folder that is already open, and returns the summary. `prefix` begins each printed line."""
    with (
        open_session(folder, plan, started, "learner", prefix) as session,
        open_runtime(session) if open_runtime else _open_runtime(plan, folder) as runtime,
    ):
        session.tracker.callbacks = callbacks
        with session.stop.interrupting(lambda: runtime.in_environment):
            config, replay_files = plan.config, start_runtime(plan, runtime, session)
        schedule = EvaluationSchedule(EvaluationRules.of(config), runtime, session)
        TrainingLoop(config.run, config.checkpoint, runtime, session, schedule, replay_files).run()
        # The summary is written early, because a process manager's SIGKILL may not wait for Ray and wandb to
        # close.
        session.write_summary()
    return folder.summary()


@contextmanager
def _open_runtime(plan: Plan, folder: RunFolder) -> Iterator[Runtime]:
    """Imports only the chosen runtime, so that inline runs need no Ray and a Ray driver needs no torch."""
    with ExitStack() as stack:
        runtime: Runtime
        if plan.config.runtime.name == "inline":
            from paceline.platform.runtimes.inline import InlineRuntime

            runtime = InlineRuntime(plan)
        else:
            stack.enter_context(ray_session(plan))
            stack.enter_context(_keeping_logs_of_a_failure(folder))
            from paceline.platform.runtimes.ray.runtime import RayRuntime

            runtime = RayRuntime(plan)
        yield stack.enter_context(closing(runtime))


@contextmanager
def _keeping_logs_of_a_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, UsageError):
            keep_logs(folder.path / "ray-logs")
        raise
