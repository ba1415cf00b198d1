"""A worker's folder, which lets it go on with its own name and assignment while its hub is down."""

import json
import socket
import time
import uuid
from contextlib import ExitStack
from typing import Any

from paceline.core.errors import UsageError
from paceline.platform.hub.assignment import PROTOCOL, digest
from paceline.platform.storage.atomic import write_atomically
from paceline.platform.storage.bundles import FORMAT
from paceline.platform.storage.folder import FolderBusy, RunFolder, locate, open_for_writing, slug
from paceline.platform.storage.migrations import remembered_assignment
from paceline.web.folders import read_text
from paceline.web.log_reader import parse_object

RUN_FILES = (
    "checkpoints", "videos", "wandb", "tensorboard", "config.yaml", "code.txt", "status.json", "summary.json",
    "metrics*.jsonl", "episodes*.jsonl", "events.jsonl",
)  # fmt: skip


def claim_folder(stack: ExitStack, url: str, name: str | None, run_dir: object) -> tuple[str, RunFolder]:
    """Returns the worker's name and its open folder.

    The folder is the same each time, so that a worker finds its local copy of the weights. Workers without a
    name take the machine's name and the first free number.
    """
    host = socket.gethostname()[:48]
    if run_dir:
        location = locate(str(run_dir), "worker")
        return name or f"{host}-{digest(location)[:4]}", stack.enter_context(
            open_for_writing(location, resume=True)
        )
    number = 1
    while True:
        candidate = name or (host if number == 1 else f"{host}-{number}")
        location = locate(f"runs/worker_{slug(candidate)}_{digest(f'{url} {candidate}')[:8]}", "worker")
        try:
            return candidate, stack.enter_context(open_for_writing(location, resume=True))
        except FolderBusy:
            if name:
                raise UsageError(
                    f"A worker named {name!r} is running here already. Choose another --name."
                ) from None
            number += 1


def identity_of(folder: RunFolder) -> str:
    """Returns what tells this worker from all others, even on machines that share its name and its paths."""
    path = folder.path / "worker-id.txt"
    if not path.exists():
        write_atomically(path, uuid.uuid4().hex)
    return digest(f"{path.read_text()} {socket.gethostname()} {folder.location}")  # A copy is another worker.


def remembered(folder: RunFolder) -> dict[str, Any] | None:
    """Returns the assignment that the worker last had, if any."""
    stored = parse_object(read_text(folder.path / "task.json"))
    return remembered_assignment(stored) | {"protocol": PROTOCOL} if stored else None


def remember(folder: RunFolder, assignment: dict[str, Any]) -> None:
    """Stores the assignment. Work for another hub's run moves aside, because it would spoil this one."""
    if (remembered(folder) or {}).get("run") not in (None, assignment.get("run")):
        aside = folder.path / f"earlier-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        aside.mkdir()
        for path in [path for pattern in (*RUN_FILES, "task.json") for path in folder.path.glob(pattern)]:
            path.rename(aside / path.name)
        print(f"The hub trains another run, so this worker's earlier work moves to {aside.name}.", flush=True)
    write_atomically(folder.path / "task.json", json.dumps(assignment | {"format": FORMAT}))
