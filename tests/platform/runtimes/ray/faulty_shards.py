import time

from ray.exceptions import OutOfMemoryError

from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from tests.platform.runtimes.ray.driving import plan_for


class SlowShard(ShardWorker):
    def add(self, chunk):
        time.sleep(1)
        return super().add(chunk)


class GreedyShard(ShardWorker):
    """Once the first shard 0 is full, its callers get the error that Ray's memory monitor causes."""

    def setup(self, settings):
        super().setup(settings)
        self.doomed = settings.seed == plan_for().seeds.derive("shard", 0, 0)

    def _fail_if_full(self):
        if self.doomed and self._replay.size == 150:
            raise OutOfMemoryError("Task was killed due to the node running low on memory.")

    def add(self, chunk):
        self._fail_if_full()
        return super().add(chunk)

    def exchange(self, request):
        self._fail_if_full()
        return super().exchange(request)

    def status(self):
        self._fail_if_full()
        return super().status()
