"""Running `paceline`, and reading what it leaves behind."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

from paceline.platform.cli import main
from paceline.platform.storage.checkpoints import Checkpoints

ROOT = Path(__file__).parents[2]
FAULTY = "tests.support.faulty_envs"
# A run that takes a fraction of a second once its libraries are loaded.
TINY = (
    "algo.hidden=[8]", "algo.batch_size=16", "actors.envs=2", "actors.rollout=8", "learner.group=2",
    "replay.ratio=2", "replay.warmup=32", "replay.capacity=300", "run.steps=200", "eval.every=null",
    "eval.episodes=2", "eval.max_steps=30",
)  # fmt: skip
ENDLESS = (*TINY, "run.steps=null")
TINY_SETTINGS = {key: yaml.safe_load(value) for key, value in (setting.split("=") for setting in TINY)}


def train(folder, *overrides):
    """A tiny inline run in this process. Returns the exit status."""
    return main(["train", "runtime=inline", f"run.dir={folder}", *TINY, *overrides])


def spawn(*arguments, cwd=ROOT, env=None, **options):
    return psutil.Popen(
        [sys.executable, "-m", "paceline", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def rows(folder, name="metrics"):
    path = Path(folder, f"{name}.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def events(folder):
    return "\n".join(event["text"] for event in rows(folder, "events"))


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def confirmed_return(folder):
    """The mean return on fresh starts by which a run showed that it had reached its target."""
    return [row[key] for row in rows(folder) if (key := "eval/confirmation_return") in row][-1]


def checkpoint(folder):
    return Checkpoints(Path(folder), pytest.fail).latest()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def require(available, what):
    """Skips on a machine without `what`, except in CI, which must run everything."""
    if not available:
        (pytest.fail if os.environ.get("PACELINE_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def require_program(name):
    require(shutil.which(name), f"the program `{name}`")
