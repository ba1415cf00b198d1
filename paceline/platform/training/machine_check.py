"""Refuses a plan that cannot run on this machine, before anything is written or started."""

import importlib.util

from paceline.core.errors import UsageError
from paceline.platform.planning import memory
from paceline.platform.planning.pairings import check_for_training
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import evaluation_factory
from paceline.platform.runtimes.evaluator import check_video
from paceline.platform.runtimes.ray.cluster import on_cluster
from paceline.platform.tracking.sinks import check_sinks


def check_tracking(plan: Plan) -> None:
    """Refuses the settings for wandb and TensorBoard that cannot work here."""
    config = plan.config
    check_sinks(config.wandb, config.run.tensorboard)
    check_video(evaluation_factory(plan), config.env.id)


def check_machine(plan: Plan) -> None:
    config = plan.config
    if config.runtime.name == "ray" and importlib.util.find_spec("ray") is None:
        raise UsageError("Ray is not installed. Run `pip install .` in your checkout, or set runtime=inline.")
    check_tracking(plan)
    check_for_training(plan)
    if remote := plan.remote:
        from paceline.platform.serving.gateway import listen_for_simulators

        listen_for_simulators(remote)[0].close()
    if not (config.run.resume or config.run.init_from):  # A stored run may lay the data out differently.
        _ = plan.dataset  # Loading it checks it.
    if config.runtime.name == "inline" or not on_cluster(config.runtime.address):
        needs, available = memory.MemoryNeeds(plan.data_path), memory.machine_memory()
        needs.check_learner_fits(available, "this machine")
        needs.check_shards_fit(len(plan.data_path.shards.capacities), available, "this machine")
        needs.check_actors_fit(plan.data_path.actor_workers, available, "this machine")
        if config.learner.device == "cuda":
            from paceline.learners.execution.trainer import choose_device

            choose_device("cuda")
