"""What the `gym-torcs` package needs to run unmodified: a `torcs` to launch, and limits on its waits."""

import contextlib
import importlib
import io
import os
import shlex
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

from paceline.core.errors import UsageError
from paceline.envs.torcs.scr.server import HOST

PACKAGE_PORT = 3101
LAUNCH_SECONDS = 30.0
SILENT_SECONDS = 5  # The limit must stay below seven seconds, when the package's handshake crashes.


class SilentServerError(Exception):
    """The server has stopped answering.

    This is not an `OSError`, because the package catches those and waits again, for ever.
    """


def import_package() -> ModuleType:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # Legacy gym prints a notice.
            return importlib.import_module("gym_torcs.torcs_env")
    except ImportError as error:
        raise UsageError(
            f"Cannot import gym-torcs ({error}). In your Paceline checkout, run: pip install '.[gym-torcs]'"
        ) from None


def write_launcher(folder: Path, port: int, track: str, car: str) -> None:
    """Writes a `torcs` that ignores the patched build's flags and serves SCR while its caller lives."""
    command = [sys.executable, "-m", "paceline", "torcs", "serve", "--port", str(port)]
    command += ["--track", track, "--car", car]
    root = shlex.quote(str(Path(__file__).parents[4]))
    launcher = folder / "torcs"
    launcher.write_text(
        f'#!/bin/sh\ncd {root} && exec {shlex.join(command)} --exit-with "$PPID" >/dev/null\n'
    )
    launcher.chmod(0o755)


@contextlib.contextmanager
def hosting(package: Any, path: str, port: int) -> Iterator[None]:
    """Gives the package this PATH, this port and no command line to parse, for the length of a reset."""

    class Client(package.snakeoil3.Client):
        """The package's SCR client, with our port and a limit on its waits."""

        def parse_the_command_line(self) -> None:
            pass

        def setup_connection(self) -> None:
            self.host, self.port = HOST, port
            deadline = time.monotonic() + LAUNCH_SECONDS
            while time.monotonic() < deadline:
                with contextlib.suppress(SilentServerError):
                    return super().setup_connection()
            raise SilentServerError

    # PATH is changed for the launch alone, because other threads read os.environ.
    launch = partial(subprocess.Popen, env={**os.environ, "PATH": path})
    sockets = SimpleNamespace(**vars(socket) | {"socket": _LimitedWaitSocket})
    with (
        patch.object(package, "subprocess", SimpleNamespace(Popen=launch)),
        patch.multiple(package.snakeoil3, Client=Client, socket=sockets),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # Legacy gym gives these warnings.
    ):
        yield


class _LimitedWaitSocket(socket.socket):
    """The package's socket, whose receives time out each second, and which gives up after a few in a row."""

    _timeouts = 0

    def __del__(self) -> None:
        self.close()  # The package opens a socket for each episode and closes none.

    def recvfrom(self, size: int, flags: int = 0, /) -> tuple[bytes, tuple[str, int]]:
        if self._timeouts >= SILENT_SECONDS:
            raise SilentServerError
        self._timeouts += 1
        received = super().recvfrom(size, flags)
        self._timeouts = 0
        return received
