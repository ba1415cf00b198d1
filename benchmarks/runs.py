"""Starting `paceline` and reading its folders, for the benchmarks that watch whole runs."""

import json
import re
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measurement import ROOT, BenchmarkError, local_environment

TOKEN = secrets.token_hex(16)


def start(*arguments: object, **options: Any) -> psutil.Popen:
    command = [sys.executable, "-m", "paceline", *map(str, arguments)]
    environment = {**local_environment(), "PACELINE_HUB_TOKEN": TOKEN, "WANDB_MODE": "offline"}
    return psutil.Popen(command, cwd=ROOT, env=environment, text=True, **options)


def rows(folder: Path, name: str = "metrics") -> list[dict[str, Any]]:
    """The whole lines so far."""
    path = folder / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def summary(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "summary.json").read_text())


@contextmanager
def hub(folder: Path, *overrides: str) -> Iterator[tuple[psutil.Popen, str]]:
    """A hub on a free loopback port, and its URL."""
    log = folder.with_suffix(".log")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        arguments = "hub", "--port=0", f"run.dir={folder}", "wandb.mode=disabled", *overrides
        process = start(*arguments, stdout=output, stderr=subprocess.STDOUT)
    try:
        while not (found := re.search(r"Hub at (\S+)", log.read_text())):
            try:
                process.wait(0.2)
            except psutil.TimeoutExpired:
                continue
            raise BenchmarkError(f"The hub did not start:\n{log.read_text()}")
        yield process, found[1]
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait()
