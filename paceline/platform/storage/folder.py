"""Locates a run's folder, locks it against other runs, and writes its config and summary."""

import json
import os
import re
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from paceline.core.errors import UsageError
from paceline.platform.storage.atomic import write_atomically
from paceline.platform.storage.remote import RemoteFolder, is_remote
from paceline.platform.storage.uploads import BackgroundUpload

CONFIG_HEADER = "# The settings of this Paceline run, with every default filled in.\n"
GROWING = "metrics.", "episodes.", "tensorboard/"  # Each upload sends the whole of these files again.
LOCK_WAIT_SECONDS = 0.2  # A dashboard takes the lock for a moment, to see whether the run is alive.


class FolderBusy(UsageError):
    """Another run holds the lock on the folder."""


def slug(text: str) -> str:
    """Returns the text in a form that is safe as a file name."""
    return re.sub(r"[^\w.-]+", "-", text)


def locate(run_dir: str | None, label: str) -> str:
    """Returns `run_dir` as an absolute path or a URI. Without it, names a new folder after `label`."""
    if run_dir and is_remote(run_dir):
        return run_dir.rstrip("/")
    # A Ray job runs in a temporary copy of its working directory, which is deleted with any output in it.
    in_job = "runtime_resources" in Path.cwd().parts
    base = Path.home() / "paceline" if in_job else Path.cwd()
    if run_dir:
        return str(base / Path(run_dir.removeprefix("file://")).expanduser())
    name = f"{slug(label)}_{time.strftime('%Y%m%d-%H%M%S')}"
    path = base / "runs" / name
    return str(path.with_name(f"{name}-{os.getpid()}") if path.exists() else path)


@dataclass(frozen=True)
class RunFolder:
    """A run's folder that is open for writing.

    `path` is always local. If `location` is a URI, `path` is a working copy, which `publish` uploads.
    """

    location: str
    path: Path
    uploader: BackgroundUpload | None

    def begin_command(self, settings: dict[str, Any], code: str | None) -> None:
        """Removes the last command's summary, and stores this one's settings and fingerprint of code."""
        (self.path / "summary.json").unlink(missing_ok=True)
        write_atomically(self.path / "config.yaml", CONFIG_HEADER + yaml.safe_dump(settings, sort_keys=False))
        if code:
            write_atomically(self.path / "code.txt", f"{code}\n")
        else:
            (self.path / "code.txt").unlink(missing_ok=True)

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_atomically(self.path / "summary.json", json.dumps(summary, indent=1) + "\n")

    def summary(self) -> dict[str, Any]:
        """Returns the run's summary, which is empty while the run is going and after it was killed."""
        path = self.path / "summary.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def status(self) -> dict[str, Any]:
        """Returns what the run last told the dashboard. That is not written durably, so it may be empty."""
        with suppress(OSError, ValueError):
            return json.loads((self.path / "status.json").read_text())
        return {}

    def publish(self, logs: bool = True) -> int:
        """Asks for an upload in the background if the folder is a working copy, and returns its number."""
        if not self.uploader:
            return 0
        # wandb's files only grow, and are of no use before the run ends.
        return self.uploader.request(skip=() if self.summary() else ("wandb/", *(() if logs else GROWING)))

    def publish_and_wait(self) -> None:
        """Uploads a working copy. Raises `OSError` if the object store fails or stops answering."""
        self.publish()
        if self.uploader:
            self.uploader.wait()


@contextmanager
def open_for_reading(location: str) -> Iterator[Path]:
    """Yields a run's folder. A remote one is downloaded, without its replay and wandb files."""
    if not is_remote(location):
        yield Path(location).expanduser()
        return
    with tempfile.TemporaryDirectory(prefix="paceline-") as copy:
        RemoteFolder(location, Path(copy)).download(skip=("checkpoints/replay-", "wandb/"))
        yield Path(copy)


@contextmanager
def open_for_writing(location: str, resume: bool) -> Iterator[RunFolder]:
    """Yields a run's folder, and keeps other runs from writing to it meanwhile."""
    with _working_copy(location, resume) if is_remote(location) else _locked(location) as folder:
        _check_unused(location, folder.path, resume)
        yield folder


@contextmanager
def _working_copy(location: str, resume: bool) -> Iterator[RunFolder]:
    path, uploader = Path(tempfile.mkdtemp(prefix="paceline-")), None
    try:
        remote = RemoteFolder(location, path)
        with remote.lease(), closing(BackgroundUpload(remote)) as uploader:
            remote.download(skip=("wandb/",) if resume else ("wandb/", "checkpoints/"))
            yield RunFolder(location, path, uploader)
    finally:
        if uploader is None or uploader.is_current:
            shutil.rmtree(path, ignore_errors=True)
        else:
            print(f"The run could not be uploaded, so its folder is kept in {path}", file=sys.stderr)


@contextmanager
def _locked(location: str) -> Iterator[RunFolder]:
    """Holds flock on the folder's `.lock`. The kernel releases it even if the run is killed."""
    path = Path(location)
    lock = FileLock(path / ".lock", on_acquired=_write_hostname)
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = lock.acquire(timeout=LOCK_WAIT_SECONDS, poll_interval=0.02)
    except Timeout:
        raise FolderBusy(f"Another run is writing to {path}. Stop it, or choose another run.dir.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot write to run.dir={path}: {error.strerror}. Choose another folder."
        ) from None
    with held:
        yield RunFolder(location, path, None)


def _write_hostname(lock_descriptor: int) -> None:
    """Names this machine in the lock file, because a dashboard trusts only the locks of its own machine."""
    os.ftruncate(lock_descriptor, 0)
    os.write(lock_descriptor, socket.gethostname().encode())


def _check_unused(location: str, path: Path, resume: bool) -> None:
    config = path / "config.yaml"
    is_run = any((path / "checkpoints").glob("state-*"))
    if config.exists() and not is_run and not config.read_bytes().startswith(CONFIG_HEADER.encode()):
        raise UsageError(f"{location} holds a config.yaml that is not a run's. Choose another run.dir.")
    if not resume and any((path / name).exists() for name in ("config.yaml", "metrics.jsonl", "checkpoints")):
        raise UsageError(
            f"{location} already holds a run. Add run.resume=true to go on, or choose another run.dir."
        )
