"""The owner's handle on a worker process.

TORCS keeps its state in globals, can crash, and is GPL, so every simulator gets a process of its own.
"""

import os
import socket
import struct
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

from paceline.core.errors import UsageError
from paceline.envs.torcs import channel
from paceline.envs.torcs.backend import CarLostError
from paceline.envs.torcs.install import Install


class WorkerLostError(CarLostError):
    """The worker died or hung, and has been cleaned up."""


class Worker:
    """Hosts `hosted(*arguments)`. Its methods are called by name, and what they raise is raised here."""

    def __init__(self, install: Install | None, hosted: type, *arguments: Any, patience: float = 60) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        theirs.setblocking(True)
        # The kernel's own timeout costs nothing per message, where Python's adds a poll to each.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", int(patience), 0))
        environment = dict(os.environ)
        if install:
            # Debian's python3 has expat built in, under the same names as TORCS's XML parser.
            environment["LD_PRELOAD"] = str(install.libraries / "lib/libtxml.so")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        script = Path(__file__).with_name("worker_main.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-P", script, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                process_group=0,  # Ctrl-C is for the owner, which may still need its simulators to wind down.
            )
        self.close = weakref.finalize(self, _stop, self.process, self._socket, self._log, os.getpid())
        self._awaiting = False
        try:
            self.call(hosted, *arguments)
        except WorkerLostError as error:
            raise UsageError(
                f"TORCS could not start: {error}. Its struct layout may differ from version 1.3.7 on x86-64; "
                "install Debian's `torcs` package."
            ) from None
        except BaseException:
            self.close()
            raise

    @property
    def usable(self) -> bool:
        return self.close.alive and not self._awaiting

    def call(self, method: str | type, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str | type, *arguments: Any) -> None:
        if self._awaiting:  # An interrupt left a reply unread, and every later one would be out of step.
            self.close()
        self._awaiting = True
        try:  # noqa: SIM105 - `suppress` is slow for a hot path.
            channel.send(self._socket, (method, arguments))
        except OSError:
            pass  # `receive` reports it.

    def receive(self) -> Any:
        try:
            reply = channel.receive(self._socket)
        except (EOFError, OSError) as error:
            raise self._lost(hung=isinstance(error, BlockingIOError)) from None
        self._awaiting = False
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _lost(self, hung: bool) -> WorkerLostError:
        last_words = []
        if self.close.alive:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            self.close()
        cause = "stopped answering" if hung else f"ended with status {self.process.returncode}"
        return WorkerLostError(": ".join([f"the worker process {cause}", *last_words]))


def _stop(process: subprocess.Popen, connection: socket.socket, log: IO[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A fork that exits must leave its parent's workers alone.
        return
    connection.shutdown(socket.SHUT_RDWR)
    connection.close()
    log.close()
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
