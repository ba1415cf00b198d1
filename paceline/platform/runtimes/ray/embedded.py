"""A private Ray for one command: it listens only on loopback, outlasts stop signals and leaves no files."""

import importlib.metadata
import logging
import os
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from unittest import mock

import psutil

from paceline.platform.runtimes.ray import reaper
from paceline.platform.runtimes.ray.home import REAL_HOME_VARIABLE, SHIELDED_SIGNALS
from paceline.platform.runtimes.ray.import_paths import job_config
from paceline.platform.runtimes.ray.internals import (
    keeping_sigterm_handler,
    loopback_only,
    without_monitoring,
)
from paceline.platform.runtimes.ray.shutdown import ending

# The process has a single token, because Ray remembers it and a sweep starts Ray several times in a row.
EMBEDDED_TOKEN = secrets.token_hex(32)
FOLDER_VARIABLE = "PACELINE_RAY_FOLDER"
MEMBER_VARIABLE = "PACELINE_RAY_MEMBER"  # Only Ray's processes have this, unlike the driver's other children.
KEPT_LOG_BYTES = 1 << 20
# Each time that one of Ray's timers wakes, it may push a thread of the learner off its core.
QUIET_SERVICES = {
    "RAY_enable_metrics_collection": "0",  # There is no Ray dashboard to show the metrics or the events.
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "1000",  # There is no other node to tell.
    "RAY_raylet_check_gc_period_milliseconds": "1000",
    "RAY_local_fs_monitor_interval_ms": "1000",
    # Ray's default of 15 would leave the learner a thirtieth of a core beside any other busy program.
    "RAY_worker_niceness": "0",
}


@contextmanager
def embedded_ray(cpus: float) -> Iterator[None]:
    """Starts a Ray with this many logical CPUs, and ends it after the block."""
    import ray

    # Ray's sockets are in this folder, and macOS's usual one has too long a path for a socket.
    parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if sys.platform == "darwin" else None)
    if parent:
        Path(parent).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True) as folder,
        _cleared_if_killed(folder),
    ):
        earlier = set(psutil.Process().children())
        services: set[psutil.Process] = set()
        os.environ[FOLDER_VARIABLE] = folder
        try:
            with _shielding_children():
                _start(cpus, Path(folder))
                services = set(psutil.Process().children()) - earlier
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]
            with ending(services):
                ray.shutdown()


def keep_logs(destination: Path) -> None:
    """Copies the end of each log of the embedded Ray that this process uses, if there is one."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return
    with suppress(OSError):  # The run's own error is the one to report.
        shutil.rmtree(destination, ignore_errors=True)
        destination.mkdir()
        for log in Path(folder, "session_latest", "logs").iterdir():
            if log.is_file() and (size := log.stat().st_size):
                with log.open("rb") as file:
                    file.seek(max(0, size - KEPT_LOG_BYTES))
                    (destination / log.name).write_bytes(file.read(KEPT_LOG_BYTES))


@contextmanager
def _cleared_if_killed(folder: str) -> Iterator[None]:
    command = [sys.executable, "-P", reaper.__file__, folder, MEMBER_VARIABLE]
    with _shielding_children():
        process = subprocess.Popen(
            command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
    with process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def _shielding_children() -> Iterator[None]:
    """Blocks the stop signals in the processes that start meanwhile, which inherit this thread's mask.

    `timeout` signals a whole process group and systemd a whole service, and the run needs Ray to save.
    """
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, SHIELDED_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _start(cpus: float, folder: Path) -> None:
    import ray

    # A Ray head asks cloud metadata addresses which provider it runs on, unless this file is in its home.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {
        "HOME": str(folder),
        MEMBER_VARIABLE: str(folder),
        REAL_HOME_VARIABLE: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": EMBEDDED_TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        **QUIET_SERVICES,
    }
    with (
        mock.patch.dict(os.environ, environment),
        loopback_only(),
        without_monitoring(),
        keeping_sigterm_handler(),
    ):
        ray.init(
            address="local",
            job_config=job_config(private=True),  # type: ignore[arg-type]  # Ray takes None too.
            # These CPUs are logical, so every requested actor runs, however few cores the machine has.
            num_cpus=max(1, int(cpus + 0.999)),
            # Whoever installed torch's CPU build does not mean the learner to take this machine's GPU.
            num_gpus=0 if importlib.metadata.version("torch").endswith("+cpu") else None,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=str(folder),
        )
