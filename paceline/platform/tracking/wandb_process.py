"""Runs wandb in a process of its own, so that it can neither slow training nor hang it."""

import contextlib
import json
import netrc
import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import psutil

from paceline.core.errors import UsageError
from paceline.platform.config.schema import WandbConfig

FINISH_SECONDS = 30.0


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    try:
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def choose_mode(config: WandbConfig) -> str:
    if config.mode == "online" and not _logged_in():
        raise UsageError(
            "wandb.mode=online needs a key. Run `wandb login`, set WANDB_API_KEY, or use offline."
        )
    if config.mode != "auto":
        return config.mode
    if os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        return os.environ["WANDB_MODE"]
    return "online" if _logged_in() else "offline"


class WandbProcess:
    """The process follows `metrics.jsonl` from `offset`, so nothing is queued here."""

    def __init__(self, folder: Path, offset: int, init_arguments: dict[str, Any]) -> None:
        (folder / "wandb").mkdir(exist_ok=True)
        with (folder / "wandb" / "output.log").open("ab") as log:
            self._process = psutil.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("wandb_relay.py"))],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, "WANDB_ERROR_REPORTING": "false"},
                start_new_session=True,  # Ctrl-C is for the run, which then ends this in good order
            )
        self._send({"folder": str(folder), "offset": offset, "init": init_arguments})

    def finish(self, failed: bool) -> bool:
        """Whether wandb took everything in time."""
        self._send({"exit_code": int(failed)})
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        try:
            return self._process.wait(FINISH_SECONDS) == 0
        except psutil.TimeoutExpired:
            for process in [*self._process.children(recursive=True), self._process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()
            return False

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # if it has died, `finish` says so
            self._process.stdin.write(json.dumps(message, default=str).encode() + b"\n")
            self._process.stdin.flush()
