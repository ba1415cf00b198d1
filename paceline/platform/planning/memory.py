"""What a run's processes need of memory, so that a run which cannot fit is refused before it starts."""

import math
from pathlib import Path

import psutil

from paceline.buffers.storage import frame_capacity, replay_bytes
from paceline.core.errors import UsageError
from paceline.platform.planning.plan import Plan

PROCESS_BYTES = 200e6  # A Ray worker that has imported torch.
ASSUMED_COMPRESSION = 8  # Atari frames compress 20 to 100 times.
REPLAY_SHARE = 0.5  # Of the free memory, compressed frames may take this much if they need it.
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

# How many copies of each thing exist at the peak, rounded up from measurements of Rainbow.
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


def least_shard_bytes(plan: Plan) -> float:
    """Returns the memory that one shard must have."""
    return _fixed_shard_bytes(plan) + _raw_block_bytes(plan) / ASSUMED_COMPRESSION


def promise_to_shard(plan: Plan, share: float) -> float:
    """Returns the memory that a shard will stay within, given the `share` of memory that it could have."""
    incompressible = _fixed_shard_bytes(plan) + 1.1 * _raw_block_bytes(plan)
    return max(least_shard_bytes(plan), min(incompressible, REPLAY_SHARE * share))


def block_bytes(plan: Plan, promise: float) -> float:
    """Returns what is left of a shard's promised memory for compressed frames."""
    return promise - _fixed_shard_bytes(plan) if plan.compressed_fields else math.inf


def check_replay_fits(needed: float, memory: float, where: str) -> None:
    if needed > memory:
        raise UsageError(
            f"Replay needs {gigabytes(needed)} on {where}, which has {gigabytes(memory)}. "
            "Lower replay.capacity, or spread more replay.shards over more nodes."
        )


def check_learner_fits(plan: Plan, memory: float, where: str) -> None:
    if (needed := learner_bytes(plan)) > memory:
        raise UsageError(
            f"The learner needs about {gigabytes(needed)} on {where}, which has {gigabytes(memory)}: "
            f"{_learner_parts(plan)}. Lower learner.group, algo.batch_size or algo.hidden, or give the "
            "environment smaller observations or fewer actions."
        )


def check_actors_fit(plan: Plan, actors: int, memory: float, where: str) -> None:
    """`actors` of them share `memory` with the learner."""
    each, learner = actor_bytes(plan), learner_bytes(plan)
    if actors * each + learner > memory:
        fitting = int((memory - learner) / each)
        remedy = (
            f"Lower actors.count to {fitting:,} or less"
            if fitting > 0
            else "Lower algo.hidden or actors.envs"
        )
        raise UsageError(
            f"{actors:,} actors and the learner need about {gigabytes(actors * each + learner)} on {where}, "
            f"which has {gigabytes(memory)}. {remedy}, or run on a larger cluster."
        )


def actor_bytes(plan: Plan) -> float:
    process = PROCESS_BYTES if plan.config.runtime.name == "ray" else 0
    return process + ACTOR_WEIGHT_COPIES * _weight_bytes(plan) + _chunk_bytes(plan)


def learner_bytes(plan: Plan) -> float:
    weights, outputs = _weight_bytes(plan), plan.batch_output_bytes
    group = plan.group_batches * plan.batch_bytes
    return (
        PROCESS_BYTES
        + LEARNER_WEIGHT_COPIES * weights
        + LEARNER_OUTPUT_COPIES * outputs
        + GROUP_COPIES * group
    )


def _learner_parts(plan: Plan) -> str:
    return (
        f"its network has {_weight_bytes(plan) / 4:,.0f} weights, and one batch "
        f"takes {gigabytes(plan.batch_bytes + plan.batch_output_bytes)} with its outputs"
    )


def _weight_bytes(plan: Plan) -> int:
    return 4 * plan.config.algo.count_weights(plan.task)


def _chunk_bytes(plan: Plan) -> float:
    # Inline actors take turns, so only one chunk is being made at a time.
    making = 1 if plan.config.runtime.name == "ray" else 1 / plan.config.actors.count
    return making * CHUNK_COPIES * plan.chunk_steps * plan.task.observation_bytes


def _fixed_shard_bytes(plan: Plan) -> int:
    return replay_bytes(plan.task, plan.shard_capacity(0), plan.compressed_fields)


def _raw_block_bytes(plan: Plan) -> int:
    frame = sum(plan.task.fields[name].nbytes for name in plan.compressed_fields)
    return frame * frame_capacity(plan.task, plan.shard_capacity(0))
