"""Foresees whether the learner will get a GPU, without loading torch or a GPU's driver."""

import os
from importlib import metadata
from pathlib import Path

DEVICES = Path("/dev")
GPU_FILES = ("nvidia[0-9]*", "dxg", "kfd")  # These are NVIDIA's, that of Linux under Windows, and AMD's.


def expects_gpu(device: str) -> bool:
    """Takes `learner.device`. With `auto` only this machine counts, as a cluster is joined after planning."""
    if device != "auto":
        return device == "cuda"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    has_gpu = any(any(DEVICES.glob(pattern)) for pattern in GPU_FILES)
    return has_gpu and any("+cpu" not in found.version for found in metadata.distributions(name="torch"))
