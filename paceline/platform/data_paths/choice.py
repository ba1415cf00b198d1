"""The one place that turns an algorithm's declaration into its data path."""

from paceline.core.algorithm import ReplayNeeds
from paceline.core.task import Task
from paceline.platform.config.schema import Config
from paceline.platform.data_paths.base import DataPath
from paceline.platform.data_paths.colocated import ColocatedQueuePath, ColocatedReplayPath
from paceline.platform.data_paths.dataset import DatasetPath
from paceline.platform.data_paths.queue import QueuePath, SynchronousQueuePath
from paceline.platform.data_paths.replay import ReplayPath


def data_path_for(config: Config, task: Task) -> DataPath:
    needs = config.algo.buffer()
    settings = (
        config.algo,
        config.actors,
        config.replay,
        config.data,
        config.learner,
        task,
        config.runtime.name == "ray",
    )
    if isinstance(needs, ReplayNeeds):
        if config.actors.colocate:
            return ColocatedReplayPath(*settings, needs)
        return (ReplayPath if config.actors.count else DatasetPath)(*settings, needs)
    if config.actors.colocate:
        return ColocatedQueuePath(*settings, needs)
    return (SynchronousQueuePath if needs.pause_actors else QueuePath)(*settings, needs)
