"""Samples trained a second by every algorithm, in each way that a GPU can run it."""

import sys
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks import runs, steady
from benchmarks.cases import a3c, colocated, pong, rainbow
from benchmarks.continuous_control import overrides_for
from benchmarks.measurement import BenchmarkError, run_script
from benchmarks.peer import HERE
from paceline.platform.training import run
from tests.support.plans import ENDLESS, plan_for


class Simulator(NamedTuple):
    """An environment that is an extra, and the settings of random data in its shapes."""

    name: str
    modules: list[str]
    stand_in: list[str]


PENDULUMS = "PPO, 2,048 pendulums, colocated"
WORK = {
    "TD3, HalfCheetah": overrides_for("td3"),
    "SAC, HalfCheetah": overrides_for("sac"),
    "TD7, HalfCheetah": overrides_for("td7"),
    "Rainbow, CartPole": rainbow.overrides_for(rainbow.WORK),
    "Rainbow, Pong": rainbow.overrides_for(pong.WORK),
    "A3C, CartPole": [*a3c.OVERRIDES, "actors.envs=256"],
    "PPO, CartPole": [*a3c.OVERRIDES, "algo=ppo", "actors.envs=64"],
    PENDULUMS: colocated.overrides_for(colocated.WORK),
    "SAC, 2,048 pendulums, colocated": [*colocated.SIMULATOR, "algo=sac", "actors.envs=2048"],
    "Compiled TD3, HalfCheetah": [*overrides_for("td3"), steady.COMPILED],
}
SIMULATORS = [
    Simulator("HalfCheetah", ["mujoco"], ["env.id=benchmarks.stand_ins:CheetahShapes"]),
    Simulator("Pong", ["ale_py", "cv2"], ["env.id=benchmarks.stand_ins:PongShapes", "env.frame_stack=4"]),
]
INLINE = {
    "Plain": ["learner.graph=false"],
    "Graphs": ["learner.graph=true"],
    "Graphs and bf16": ["learner.graph=true", "learner.bf16=true"],
}
ON_RAY = {"Graphs on Ray": ["learner.graph=true"]}
LEANRL_STEPS = {"TD3, HalfCheetah": 936, "SAC, HalfCheetah": 725}  # LeanRL's README gives these for one H100.


def print_table(device: str, chosen: str, seconds: float, deadline: float) -> bool:
    """Measures the work whose name holds `chosen`, until `deadline`. Returns whether nothing failed."""
    rows, modes, failed = _available_work(chosen), INLINE | (ON_RAY if find_spec("ray") else {}), False
    if device == "cpu":  # `python -m benchmarks` measures compiling there.
        rows = {name: work for name, work in rows.items() if steady.COMPILED not in work}
    if modes == INLINE:
        print("Skipped the runs on Ray, as ray is not installed.")
    print(f"\nSamples trained a second, and in brackets steps:\n\n| Work | {' | '.join(modes)} |")
    print(f"|{'---|' * (len(modes) + 1)}", flush=True)
    for name, work in rows.items():
        cells = []
        for mode, settings in modes.items():
            try:
                in_time = time.monotonic() < deadline
                cells.append(
                    _measure(mode, [*work, *settings], seconds, device) if in_time else "no time left"
                )
            except Exception:  # The other figures are still worth having.
                traceback.print_exc()
                cells, failed = [*cells, "failed"], True
        published = f" (LeanRL on an H100: {LEANRL_STEPS[name]} steps)" if name in LEANRL_STEPS else ""
        print(f"| {name}{published} | {' | '.join(cells)} |", flush=True)
    if PENDULUMS in rows:
        failed |= not _print_peers(device, seconds, deadline)
    return not failed


def _print_peers(device: str, seconds: float, deadline: float) -> bool:
    """Measures those peers of the colocated row that this Python has. Returns whether none failed."""
    for peer, script in colocated.SCRIPTS.items():
        if not find_spec(peer.name) or time.monotonic() > deadline:
            print(f"Skipped {peer.name} on the pendulums, as it is not installed or no time is left.")
            continue
        try:
            work = {"work": colocated.WORK, "seconds": seconds, "device": device}
            rate = run_script(sys.executable, HERE / "peers" / script, **work)["rate"]
        except BenchmarkError as error:
            print(error)
            return False
        print(f"{peer.name}'s PPO takes {rate:,.0f} steps a second on the same pendulums.", flush=True)
    return True


def _available_work(chosen: str) -> dict[str, list[str]]:
    rows = {name: list(work) for name, work in WORK.items() if chosen in name}
    for simulator, modules, stand_in in SIMULATORS:
        missing = [module for module in modules if not find_spec(module)]
        if missing and any(simulator in name for name in rows):
            print(
                f"Skipped {simulator}, as {missing[0]} is not installed. Random data of its shapes stands in."
            )
            rows = dict(
                (f"{name}'s shapes", work + stand_in) if simulator in name else (name, work)
                for name, work in rows.items()
            )
    return rows


def _measure(mode: str, settings: list[str], seconds: float, device: str) -> str:
    if colocated.SIMULATOR[0] in settings:
        settings = [*settings, f"env.kwargs.device={device}"]
    if steady.COMPILED not in settings:
        settings = [*settings, "learner.compile=false"]
    elif mode != "Graphs":
        return ""
    elif not _compile_into_cache(settings, device):
        return "could not be compiled"
    result = (steady.train_here if mode in INLINE else steady.train)(settings, seconds, device)
    return f"{result['rate']:,.0f} ({result['steps']:,.0f})"


def _compile_into_cache(settings: list[str], device: str) -> bool:
    """Trains for one group, which waits for the compiler. Returns whether its updates were compiled."""
    with tempfile.TemporaryDirectory() as folder:
        fixed = "runtime=inline", "run.updates=1", f"learner.device={device}", f"run.dir={folder}/run"
        run.train(plan_for(*settings, *ENDLESS, *fixed), time.monotonic(), [])
        return any(map(steady.is_compiled, runs.rows(Path(folder, "run"))))
