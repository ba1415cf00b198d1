"""Runs the GPU tests and then the GPU benchmark with what is installed, and says what it had to skip.

It needs no more than the `inline` group of pyproject.toml, and pytest for the tests. `make gpu` runs this.
"""

import argparse
import os
import re
import subprocess
import sys
import time
import tomllib
from importlib import metadata, util

from benchmarks.measurement import ROOT
from paceline.platform.runtimes.resources import short_spin_waits

TESTS = "tests/learners/execution/test_gpu.py"
DEVICE_VARIABLE = "PACELINE_TEST_DEVICE"


def inline_dependencies() -> list[str]:
    """Returns the names of the distributions that `runtime=inline` needs."""
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["inline"]
    return [re.split(r"[^\w.-]", requirement)[0] for requirement in group]


def _run_tests(device: str, seconds: float) -> bool:
    """Returns whether none failed."""
    if not util.find_spec("pytest"):
        print("Skipped the tests, as pytest is not installed.")
        return True
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS]
    try:
        done = subprocess.run(command, cwd=ROOT, env={**os.environ, DEVICE_VARIABLE: device}, timeout=seconds)
    except subprocess.TimeoutExpired:
        print(f"\nThe tests did not end within {seconds:.0f} s.")
        return False
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tests", "benchmark"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--work", default="", help="measure only the rows whose name holds this text")
    parser.add_argument("--seconds", type=float, default=4, help="the length of each measurement")
    parser.add_argument("--minutes", type=float, default=8, help="no measurement begins after this long")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    if missing := [name for name in inline_dependencies() if not list(metadata.distributions(name=name))]:
        parser.exit(2, f"The inline runtime needs these, which are not installed: {', '.join(missing)}.\n")
    with short_spin_waits():
        import torch

    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.exit(2, f"torch {torch.__version__} finds no GPU. --device cpu runs what a CPU can.\n")
    name = torch.cuda.get_device_name() if arguments.device == "cuda" else "the CPU"
    print(f"torch {torch.__version__} on {name}", flush=True)
    passed = arguments.only == "benchmark" or _run_tests(arguments.device, deadline - time.monotonic())
    if arguments.only != "tests":
        from benchmarks.gpu_rates import print_table

        passed &= print_table(arguments.device, arguments.work, arguments.seconds, deadline)
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
