"""What the peers' scripts share. They run in their own environments, where Paceline is not installed."""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Step = Callable[[], int]
"""Does some training, and returns the number of samples."""
TRIAL_SECONDS = 0.7


def rate(step: Step, seconds: float) -> float:
    started, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        samples += step()
    return samples / elapsed


def best_rate(steps: Iterable[Step], seconds: float) -> dict[str, float]:
    """Tries each way of stepping with one thread and with all, then times the fastest afresh."""
    import torch

    trials = []
    for choice, step in enumerate(steps):
        step()
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            torch.set_num_threads(threads)
            trials.append((rate(step, TRIAL_SECONDS), threads, choice, step))
    _, threads, choice, step = max(trials, key=lambda trial: trial[0])
    torch.set_num_threads(threads)
    return {"rate": rate(step, seconds), "threads": threads, "choice": choice}


def make_pendulums(copies: int, device: str) -> Any:
    """Returns the simulator that Paceline is timed on. Its module imports nothing of Paceline's."""
    simulators = runpy.run_path(str(Path(__file__).parents[2] / "tests/support/simulators.py"))
    return simulators["TorchPendulums"](copies, device)


def serve(measure: Callable[..., dict[str, float]]) -> None:
    if torch := sys.modules.get("torch"):  # rl-tools refuses to run beside torch.
        torch.set_flush_denormal(True)  # Paceline does this too, as Adam's moments would slow the CPU down.
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
