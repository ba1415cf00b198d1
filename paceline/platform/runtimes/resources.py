"""Thread and memory budgets."""

import os
from pathlib import Path

import psutil

from paceline.buffers.storage import replay_bytes
from paceline.core.errors import UsageError
from paceline.platform.plan import Plan

MAX_LEARNER_THREADS = 8
WORK_PER_THREAD = 8e6  # multiply-adds in one forward pass; with less, threads cost more than they save


def limit_threads(count: int) -> None:
    import torch

    torch.set_num_threads(count)
    # Adam's moments for unused units decay into denormals, which x86 multiplies a hundred times slower.
    torch.set_flush_denormal(True)


def learner_threads(plan: Plan) -> int:
    config = plan.config
    if config.learner.threads:
        return config.learner.threads
    cores = min(MAX_LEARNER_THREADS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)
    work = config.algo.batch_size * sum(width**2 for width in config.algo.hidden)
    return cores if plan.task.has_screen else max(1, min(cores - 1, int(work / WORK_PER_THREAD)))


def machine_memory() -> int:
    """Or the container's limit, if that is lower."""
    total, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(total, int(text)) if text.isdigit() else total


def check_replay_fits(plan: Plan, shards: int, memory: float, where: str) -> None:
    """`shards` of the plan's are to share `memory` bytes."""
    needed = shards * replay_bytes(plan.task, plan.shard_capacity(0)) if shards else 0
    if needed > memory:
        raise UsageError(
            f"Replay needs {needed / 1e9:,.1f} GB on {where}, which has {memory / 1e9:,.1f} GB. "
            "Lower replay.capacity, or spread more replay.shards over more nodes."
        )
