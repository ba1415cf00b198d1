"""The handle on a simulator process. The process that starts one and holds its handle is its owner.

TORCS keeps its state in globals, can crash, and is GPL, so it never runs in the owner.
"""

import os
import pickle
import select
import subprocess
import sys
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Generic, TypeVar, TypeVarTuple

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import CarLostError
from paceline.envs.torcs.engine.install import TorcsInstall

Hosted = TypeVar("Hosted")
Returned = TypeVar("Returned")
Arguments = TypeVarTuple("Arguments")


class SimulatorLostError(CarLostError):
    """The simulator process died or hung, and has been cleaned up."""


class Host(ABC, Generic[Hosted]):
    """Calls the methods of an object in a simulator process, as in `call(EpisodeRules.step, action)`."""

    popen: subprocess.Popen[bytes]

    @property
    @abstractmethod
    def usable(self) -> bool:
        """Whether the process is open and has no unread reply."""

    @abstractmethod
    def begin_call(
        self, method: Callable[[Hosted, *Arguments], Returned], *arguments: *Arguments
    ) -> Callable[[], Returned]:
        """Starts a method of the hosted object, and returns a function that waits for its result."""

    @abstractmethod
    def close(self) -> None: ...

    def call(self, method: Callable[[Hosted, *Arguments], Returned], *arguments: *Arguments) -> Returned:
        """Calls a method of the hosted object and waits for its result."""
        return self.begin_call(method, *arguments)()


class SimulatorProcess(Host[Hosted]):
    """A child process that holds one object.

    A `UsageError` or `CarLostError` from a method is raised here too, and any other as a `RunError`.
    """

    def __init__(
        self,
        install: TorcsInstall | None,
        hosted: Callable[[*Arguments], Hosted],
        *arguments: *Arguments,
        timeout: float = 60,
        zeroed_heap: bool = False,
    ) -> None:
        """The process builds `hosted(*arguments)`, and is killed if a reply takes over `timeout` seconds."""
        environment = dict(os.environ)
        if install:
            # Debian's python3 has expat built in, under the same names as TORCS's XML parser.
            environment["LD_PRELOAD"] = str(install.libraries / "lib/libtxml.so")
            searched = [str(install.libraries / "lib"), *filter(None, [environment.get("LD_LIBRARY_PATH")])]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(searched)  # A robot's module needs this.
        if zeroed_heap:  # glibc fills each new block with this byte's complement, unless its cache gives it.
            environment["GLIBC_TUNABLES"] = "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        script = Path(__file__).with_name("main.py")
        # A round trip costs a third less on pipes than on a socket pair, and there is one for every step.
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb", 0), os.fdopen(replies, "rb")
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
            self._send((hosted, arguments))
            self._receive()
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

    def begin_call(
        self, method: Callable[[Hosted, *Arguments], Returned], *arguments: *Arguments
    ) -> Callable[[], Returned]:
        self._send((method.__name__, arguments))  # A name is quicker to pickle than a function.
        return self._receive

    def close(self) -> None:
        self._open = False
        self._stop()

    def _send(self, request: object) -> None:
        if self._awaiting:  # An interrupt left a reply unread, and every later one would be out of step.
            self.close()
        self._awaiting = True
        if self._open:
            with suppress(BrokenPipeError):  # `_receive` reports that the process has ended.
                self._requests.write(pickle.dumps(request))

    def _receive(self) -> Any:
        if not self._open:
            raise SimulatorLostError("the simulator process was closed")
        if not self._poll.poll(self._timeout_ms):
            self.popen.kill()
            raise self._lost("stopped answering")
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            raise self._lost(f"ended with status {self.popen.wait()}") from None
        self._awaiting = False
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _lost(self, cause: str) -> SimulatorLostError:
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        return SimulatorLostError(": ".join([f"the simulator process {cause}", *last_line]))


def _stop(
    process: subprocess.Popen, requests: IO[bytes], replies: IO[bytes], log: IO[bytes], owner: int
) -> None:
    if os.getpid() != owner:  # A fork that exits must leave its parent's simulator processes alone.
        return
    with suppress(BrokenPipeError):
        requests.write(pickle.dumps(None))  # Closing the pipe would go unnoticed while a fork holds it open.
    for file in (requests, replies, log):
        file.close()
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
