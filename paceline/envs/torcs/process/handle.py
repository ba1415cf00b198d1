"""The owner's handle on a worker process.

TORCS keeps its state in globals, can crash, and is GPL, so every simulator gets a process of its own.
"""

import os
import select
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import CarLostError
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.process import channel


class SimulatorLostError(CarLostError):
    """The worker died or hung, and has been cleaned up."""


class SimulatorProcess:
    """Hosts `hosted(*arguments)`. Its methods are called by name, and what they raise is raised here."""

    def __init__(
        self, install: TorcsInstall | None, hosted: type, *arguments: Any, timeout: float = 60
    ) -> None:
        environment = dict(os.environ)
        if install:
            # Debian's python3 has expat built in, under the same names as TORCS's XML parser.
            environment["LD_PRELOAD"] = str(install.libraries / "lib/libtxml.so")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        script = Path(__file__).with_name("main.py")
        (their_requests, self._requests), (self._replies, their_replies) = os.pipe(), os.pipe()
        theirs = (their_requests, their_replies)
        self.popen = subprocess.Popen(
            [sys.executable, "-S", "-P", script, *map(str, theirs), str(os.getpid())],
            pass_fds=theirs,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            process_group=0,  # Ctrl-C is for the owner, which may still need its simulators to wind down.
        )
        for pipe in theirs:
            os.close(pipe)
        self._stop = weakref.finalize(
            self, _stop, self.popen, self._requests, self._replies, self._log, os.getpid()
        )
        self._timeout_ms = int(timeout * 1000)
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)
        self._open, self._awaiting = True, False
        try:
            self.call(hosted, *arguments)
        except SimulatorLostError as error:
            raise UsageError(
                f"TORCS could not start: {error}. Its struct layout may differ from version 1.3.7 on x86-64; "
                "install Debian's `torcs` package."
            ) from None
        except BaseException:
            self.close()
            raise

    @property
    def usable(self) -> bool:
        return self._open and not self._awaiting

    def call(self, method: str | type, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str | type, *arguments: Any) -> None:
        if self._awaiting:  # An interrupt left a reply unread, and every later one would be out of step.
            self.close()
        self._awaiting = True
        if self._open:
            try:
                channel.send(self._requests, (method, arguments))
            except BrokenPipeError:
                return  # `receive` reports it.

    def receive(self) -> Any:
        if not self._open:
            raise SimulatorLostError("the worker process was closed")
        if not self._poll.poll(self._timeout_ms):
            self.popen.kill()
            raise self._lost("stopped answering")
        try:
            reply = channel.receive(self._replies)
        except EOFError:
            raise self._lost(f"ended with status {self.popen.wait()}") from None
        self._awaiting = False
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._open = False
        self._stop()

    def _lost(self, cause: str) -> SimulatorLostError:
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        return SimulatorLostError(": ".join([f"the worker process {cause}", *last_words]))


def _stop(process: subprocess.Popen, requests: int, replies: int, log: IO[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A fork that exits must leave its parent's workers alone.
        return
    with suppress(BrokenPipeError):
        channel.send(requests, None)  # Closing the pipe says nothing while a fork holds it open.
    os.close(requests)
    os.close(replies)
    log.close()
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
