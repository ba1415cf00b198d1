"""Finds the folders of runs, and tells from its files what state a run is in."""

import fcntl
import math
import os
import socket
import time
from pathlib import Path
from typing import Any

from paceline.web.log_reader import parse_object

SILENT_SECONDS = 120  # A live run rewrites status.json at least every 30 s.
MAX_DEPTH = 6
LIVE = ("starting", "running")
UNEXPLAINED = {
    "dead": "The run's process ended without a summary, so it was probably killed. "
    "Add run.resume=true to go on.",
    "silent": "The run has written nothing for two minutes. It may have been killed or suspended.",
}


def find_runs(root: Path) -> dict[str, Path]:
    """Returns, by name, the run in this folder, or else the runs up to `MAX_DEPTH` folders below it."""
    if (root / "metrics.jsonl").exists():
        return {root.name: root}
    found = []
    for folder, below, files in os.walk(root, followlinks=True):
        relative = Path(folder).relative_to(root)
        is_run = "metrics.jsonl" in files or ("summary.json" in files and _failed_to_start(Path(folder)))
        found += [relative] if is_run else []
        own = ("checkpoints", "wandb") if is_run else ()
        below[:] = [name for name in below if len(relative.parts) < MAX_DEPTH and name not in own]
    return {str(relative) if relative.parts else root.name: root / relative for relative in sorted(found)}


def _failed_to_start(folder: Path) -> bool:
    """A run that fails before it opens its logs, as when its environment cannot be made, leaves a summary."""
    return parse_object(read_text(folder / "summary.json")).get("status") == "failed"


def read_text(path: Path) -> str:
    """Returns a file's text, or an empty string if it cannot be read."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def modified(path: Path) -> float:
    """Returns when a file was last written, or 0 if it does not exist."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def read_status(folder: Path) -> dict[str, Any]:
    """Returns a run's status.json and summary.json as one dict, whose `status` is the run's current state.

    Its `error` says why the run ended badly, if it did.
    """
    abandoned = _is_abandoned(folder)  # This comes first, since a run writes its summary and then unlocks.
    status, summary = (parse_object(read_text(folder / name)) for name in ("status.json", "summary.json"))
    began, heard = modified(folder / ".lock"), status.get("time", 0)
    if summary.get("status"):
        state = summary["status"]
    elif abandoned:
        state = "dead"
    elif heard < began and abandoned is not None:
        state = "starting"
    else:
        silent = time.time() - (max(heard, began) or math.inf) > SILENT_SECONDS
        state = "silent" if silent else "running" if heard > began else "starting"
    return {**status, **summary, "status": state, "error": summary.get("error") or UNEXPLAINED.get(state)}


def _is_abandoned(folder: Path) -> bool | None:
    """Returns whether no process holds the run's lock.

    Returns None for a run on another machine, whose lock may not show on this one.
    """
    try:
        with (folder / ".lock").open("rb") as lock:
            if lock.read() != socket.gethostname().encode():
                return None
            # A shared flock, which filelock lacks, needs no write access and blocks no other dashboard.
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
