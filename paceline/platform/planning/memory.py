"""Estimates the memory that a run needs, so that a run which cannot fit is refused before it starts."""

import math
from pathlib import Path

import psutil

from paceline.buffers.frames import BLOCK_OVERHEAD
from paceline.buffers.records import frame_capacity, replay_bytes
from paceline.core.errors import UsageError
from paceline.core.recurrence import recurrence_of
from paceline.platform.data_paths.base import DataPath

PROCESS_BYTES = 200e6  # This is the size of a Ray worker that has imported torch.
LIGHT_PROCESS_BYTES = 80e6  # This is the size of one that has not.
ASSUMED_COMPRESSION = 8  # Atari frames compress 20 to 100 times.
REPLAY_SHARE = 0.5  # Compressed frames may take this share of the free memory if they need it.
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

# These count the copies that exist at the peak, rounded up from measurements of Rainbow.
LEARNER_WEIGHT_COPIES, LEARNER_OUTPUT_COPIES, GROUP_COPIES = 10, 20, 4
ACTOR_WEIGHT_COPIES, CHUNK_COPIES = 2, 6


def machine_memory() -> int:
    """Returns this machine's memory, or the tightest limit of a container or job that this process is in."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def _cgroup_limits() -> list[int]:
    files = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        groups = [Path(name.lstrip("/")), *Path(name.lstrip("/")).parents]
        if not controllers:
            files += [CGROUPS / group / "memory.max" for group in groups]
        elif "memory" in controllers.split(","):
            files += [CGROUPS / "memory" / group / "memory.limit_in_bytes" for group in groups]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def batch_output_bytes(path: DataPath) -> int:
    """Returns the size of what the network outputs for one batch."""
    return 4 * path.algo.batch_size * path.algo.count_outputs(path.task)


class MemoryNeeds:
    """Estimates of the bytes that each kind of worker takes, with checks that they fit."""

    def __init__(self, path: DataPath) -> None:
        task, shards = path.task, path.shards
        self._weights = path.algo.count_weights(task)
        batch, outputs = path.algo.batch_size * task.sample_bytes, batch_output_bytes(path)
        if recurrence := recurrence_of(path.algo):
            self._weights += 8 * recurrence.width**2
            batch = batch * recurrence.steps // recurrence.length
        self._batch_with_outputs = batch + outputs
        self.learner = (
            PROCESS_BYTES
            + LEARNER_WEIGHT_COPIES * 4 * self._weights
            + LEARNER_OUTPUT_COPIES * outputs
            + GROUP_COPIES * path.group_batches * batch
        )
        # Actors in one process take turns, so only one of their chunks is being made at a time.
        process, chunks = (
            (PROCESS_BYTES, 1.0) if path.crosses_processes else (0, 1 / max(1, path.actors.count))
        )
        chunk = CHUNK_COPIES * path.chunk_steps * task.observation_bytes
        with_policy = process + ACTOR_WEIGHT_COPIES * 4 * self._weights
        self.actor = (LIGHT_PROCESS_BYTES if path.policy_servers else with_policy) + chunks * chunk
        self.learners_and_servers = path.learners * self.learner + path.policy_servers * with_policy
        self._learners = "the learner" if path.learners == 1 else f"{path.learners:,} learners"
        self._lighter = path.crosses_processes and not path.policy_servers

        capacity, frame = (
            max(shards.capacities, default=0),
            sum(task.fields[n].nbytes for n in shards.compressed),
        )
        self._shard_without_blocks = replay_bytes(task, capacity, shards.compressed, shards.rows)
        self._blocks_uncompressed = frame * frame_capacity(task, capacity, shards.rows)
        self.shard = self._shard_without_blocks + self._blocks_uncompressed / ASSUMED_COMPRESSION
        """The least memory that a shard must have. It is given more if there is room."""
        for table in (task.tables[name] for name in task.varying):  # Sets may need nothing, or up to this.
            largest = table.most * table.row_bytes + BLOCK_OVERHEAD
            self._blocks_uncompressed += largest * frame_capacity(task, capacity, shards.rows)

    def promise_to_shard(self, share: float) -> float:
        """Returns the memory that a shard will stay within, given the `share` that it could have."""
        incompressible = self._shard_without_blocks + 1.1 * self._blocks_uncompressed
        return max(self.shard, min(incompressible, REPLAY_SHARE * share))

    def block_bytes(self, promise: float) -> float:
        """Returns what is left of a shard's promised memory for compressed frames."""
        return promise - self._shard_without_blocks if self._blocks_uncompressed else math.inf

    def check_learner_fits(self, memory: float, where: str) -> None:
        if self.learner > memory:
            raise UsageError(
                f"The learner needs about {gigabytes(self.learner)} on {where}, which has "
                f"{gigabytes(memory)}: its network has {self._weights:,} weights, and one batch takes "
                f"{gigabytes(self._batch_with_outputs)} with its outputs. Lower learner.group, "
                "algo.batch_size or algo.hidden, or give the environment smaller observations or fewer "
                "actions."
            )

    def check_shards_fit(self, shards: int, memory: float, where: str, taken: float = 0) -> None:
        """Raises `UsageError` unless the shards fit in `memory`, of which other shards have `taken` some."""
        if (needed := taken + shards * self.shard) > memory:
            raise UsageError(
                f"Replay needs {gigabytes(needed)} on {where}, which has {gigabytes(memory)}. "
                "Lower replay.capacity, or spread more replay.shards over more nodes."
            )

    def check_actors_fit(self, actors: int, memory: float, where: str) -> None:
        """Raises `UsageError` unless the actors and the learner fit in `memory` together."""
        if (needed := actors * self.actor + self.learners_and_servers) > memory:
            most = int((memory - self.learners_and_servers) / self.actor)
            sizes = "learner.count, actors.servers, algo.hidden or actors.envs"
            remedy = f"actors.count to {most:,} or less" if most > 0 else sizes
            remedy += ", set actors.inference=central" if most > 0 and self._lighter else ""
            raise UsageError(
                f"{actors:,} actors and {self._learners} need about {gigabytes(needed)} on {where}, "
                f"which has {gigabytes(memory)}. Lower {remedy}, or run on a larger cluster."
            )
