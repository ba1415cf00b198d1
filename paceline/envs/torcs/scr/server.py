"""Serves the simulator over SCR on loopback, so that existing SCR drivers can run against stock TORCS."""

import math
import os
import socket
import sys
import time

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import MAX_CARS, CarLostError
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.process.handle import SimulatorProcess
from paceline.envs.torcs.scr import messages as scr
from paceline.envs.torcs.scr.race import EFFECTORS, ScrRace

HOST = "127.0.0.1"  # The server stays on loopback, because the protocol has no authentication.
_DEFAULT_ANGLES = [float(angle) for angle in range(-90, 91, 10)]
_IDLE_CHECK = 0.5


def serve(
    track: str, port: int, car: str, opponents: int, timeout: float | None, exit_with: int | None
) -> None:
    """Serves one driver at a time until interrupted. Port 0 takes a free port, which is printed.

    The race waits for each action, unless `timeout` gives the seconds after which the last one is repeated.
    With `exit_with`, the id of the parent process, the server returns once that parent is gone.
    """
    if not 0 <= port <= 65535:
        raise UsageError(f"There is no port {port}. Give one from 0 to 65535.")
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError(f"timeout must be a positive number of seconds, not {timeout}.")
    if not 0 <= opponents < MAX_CARS:
        raise UsageError(f"opponents must be from 0 to {MAX_CARS - 1}, not {opponents}.")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
        server = _ScrServer(connection, track, car, opponents, timeout)
        try:
            # Binding last means that a driver's early greetings are dropped, not queued and all answered.
            try:
                connection.bind((HOST, port))
            except OSError as error:
                raise UsageError(f"Cannot serve on port {port} ({error.strerror}). Choose another.") from None
            print(f"Serving {car} on {track} over SCR at {HOST}:{connection.getsockname()[1]}", flush=True)
            while exit_with in (None, os.getppid()):
                server.attend()
        finally:
            server.close()


class _ScrServer:
    """Passes one driver's datagrams to a race in a simulator process, and sends back the sensors."""

    def __init__(
        self, connection: socket.socket, track: str, car: str, opponents: int, timeout: float | None
    ) -> None:
        install = find_install()
        install.check_names([track], car)
        self._start_process = lambda: SimulatorProcess(install, ScrRace, install, track, car, opponents)
        self._process = self._start_process()
        self._connection, self._timeout = connection, timeout or math.inf
        self._driver: tuple[str, int] | None = None
        self._repeat_at = math.inf

    def attend(self) -> None:
        """Handles one datagram, or returns after a short silence."""
        wait = self._repeat_at - time.monotonic()
        try:
            if wait <= 0:
                self._report(self._process.call(ScrRace.step, {}))
                return
            self._connection.settimeout(min(wait, _IDLE_CHECK))
            datagram, sender = self._connection.recvfrom(scr.MAX_DATAGRAM)
            self._answer(scr.parse(datagram), sender)
        except TimeoutError:
            pass
        except CarLostError as error:
            print(f"Restarting the race: {error}.", file=sys.stderr, flush=True)
            self._dismiss(scr.RESTART)

    def close(self) -> None:
        self._dismiss(scr.SHUTDOWN)
        self._process.close()

    def _answer(self, message: scr.Message, sender: tuple[str, int]) -> None:
        if angles := message.get("init"):
            # The newest driver takes over, as one that crashed never says goodbye.
            if sender != self._driver:
                self._dismiss(scr.SHUTDOWN)
            if not self._process.usable:
                self._process = self._start_process()
            sensors = self._process.call(ScrRace.restart, angles if len(angles) == 19 else _DEFAULT_ANGLES)
            self._driver = sender
            self._send(scr.IDENTIFIED)
            self._report(sensors)
        elif sender != self._driver:
            return
        elif message.get("meta") == [1]:
            self._dismiss(scr.RESTART)
        elif message.keys() & {*EFFECTORS, "meta"}:
            self._report(self._process.call(ScrRace.step, message))

    def _report(self, sensors: bytes) -> None:
        self._send(sensors)
        self._repeat_at = time.monotonic() + self._timeout

    def _dismiss(self, notice: bytes) -> None:
        self._send(notice)
        self._driver, self._repeat_at = None, math.inf

    def _send(self, message: bytes) -> None:
        if self._driver:
            self._connection.sendto(message + b"\0", self._driver)
