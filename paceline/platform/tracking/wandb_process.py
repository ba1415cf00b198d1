"""Runs wandb in a process of its own, so that it can neither slow training nor hang it."""

import contextlib
import json
import os
import queue
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import psutil

from paceline.core.reports import Notice
from paceline.platform.storage.background import in_background
from paceline.platform.tracking import wandb_relay
from paceline.platform.tracking.sink import Sink

FINISH_SECONDS = 30.0
UPLOAD_SECONDS = 300.0
RELAY = sys.executable, "-P", wandb_relay.__file__


def _environment() -> dict[str, str]:
    return {**os.environ, "WANDB_ERROR_REPORTING": "false"}


def has_key() -> bool:
    """Returns whether wandb has credentials, without importing it into this process."""
    return subprocess.run([*RELAY, "has-key"], env=_environment(), capture_output=True).returncode == 0


class WandbProcess(Sink):
    """A sink that drives `wandb_relay`. The relay reads metrics.jsonl itself, so no row is queued here."""

    def __init__(self, folder: Path, job: Mapping[str, object]) -> None:
        """`job` holds the entries of a `wandb_relay.RelayJob`, apart from `folder`."""
        (folder / "wandb").mkdir(exist_ok=True)
        with (folder / "wandb" / "output.log").open("ab") as log:
            self._launcher = psutil.Popen(
                RELAY,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=_environment(),
                start_new_session=True,  # Ctrl-C is for the run, which then ends the relay in good order.
            )
        self._relay: psutil.Process | None = None
        self._notices: queue.SimpleQueue[Notice] = queue.SimpleQueue()
        self._listening = in_background(self._listen)
        self._send({"folder": str(folder), **job})

    def add_video(self, path: Path, env_steps: int) -> None:
        self._send({"video": str(path), "env_steps": env_steps})

    def take_notices(self) -> list[Notice]:
        return [self._notices.get() for _ in range(self._notices.qsize())]

    def finish(self, failed: bool, score: dict[str, Any], policy: Path | None) -> None:
        self._send({"exit_code": int(failed), "score": score, "policy": policy})
        with contextlib.suppress(OSError):
            self._launcher.stdin.close()
        if not wait([self._listening], UPLOAD_SECONDS if policy else FINISH_SECONDS).done:
            self._kill()
            wait([self._listening], FINISH_SECONDS)

    def _listen(self) -> None:
        finished = False
        with self._launcher.stdout as messages:
            for message in map(json.loads, messages):
                if "pid" in message:
                    self._launcher.wait()
                    with contextlib.suppress(psutil.NoSuchProcess):
                        self._relay = psutil.Process(message["pid"])
                if "warning" in message:
                    self._notices.put(Notice(message["warning"], warning="wandb offline"))
                finished |= "finished" in message
        self._launcher.wait()
        if not finished:
            text = "wandb did not finish (see wandb/output.log). A resume sends the rows that it lacks."
            self._notices.put(Notice(text, warning="wandb"))

    def _kill(self) -> None:
        relay = self._relay or self._launcher
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [relay, *relay.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

    def _send(self, message: Mapping[str, object]) -> None:
        with contextlib.suppress(OSError):  # If the relay has died, `_listen` says so.
            self._launcher.stdin.write(json.dumps(message, default=str).encode() + b"\n")
            self._launcher.stdin.flush()
