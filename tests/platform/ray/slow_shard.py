import time

from paceline.platform.runtimes.ray.shard_worker import ShardWorker


class SlowShard(ShardWorker):
    def add(self, chunk):
        time.sleep(1)
        return super().add(chunk)
