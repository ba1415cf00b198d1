"""A run's handle on its gateway, the process that takes the calls of `env=remote` at one URL.

The gateway checks each call and passes it to an actor. It is a process of its own so that no step passes
through the driver, and so that it stays up, with its callers waiting, while any actor is replaced.
"""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from typing import NamedTuple

from paceline.actors.central.wire import ServerAddress
from paceline.core.errors import RunError
from paceline.core.reports import Notice
from paceline.envs.remote.env import RemoteSettings
from paceline.platform.serving.calls import Contract
from paceline.web.access import is_loopback, read_token
from paceline.web.server import listen, url_of

END_TRAINING, FINISH, DESERTED = "end training", "finish", "deserted"
CLOSING_SECONDS = 10.0


class GatewaySettings(NamedTuple):
    """The share of a run's plan that its gateway needs."""

    remote: RemoteSettings
    contract: Contract
    totals: tuple[str, ...]
    costs: tuple[str, ...]
    eval_max_steps: int


def listen_for_simulators(remote: RemoteSettings) -> tuple[socket.socket, str | None]:
    """Returns the socket and the token, or raises `UsageError` if the run cannot have them."""
    token = read_token(None if is_loopback(remote.host) else "env=remote beyond loopback")
    return listen(remote.host, remote.port, "env.kwargs.host or env.kwargs.port"), token


class Gateway:
    """Starts the process, hears its notices, and tells it how far the run has come."""

    def __init__(self, settings: GatewaySettings, workers_host: str) -> None:
        """`workers_host` is an address of this machine that the actors can reach."""
        self.is_deserted = False
        """Whether the simulators have been silent for so long that the run should not wait for them."""
        self._is_training = True
        for_callers, token = listen_for_simulators(settings.remote)
        self._control, theirs = Pipe()
        with for_callers, listen(workers_host, 0) as for_workers, theirs:
            self.address = ServerAddress(workers_host, for_workers.getsockname()[1], secrets.token_bytes(32))
            self._notices = [Notice(f"Simulators can call in at {url_of(for_callers)}")]
            descriptors = [theirs.fileno(), for_callers.fileno(), for_workers.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.gateway_process", *map(str, descriptors)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C is for the run, which ends the gateway once it has saved.
            )
        self._tell((settings, token, self.address.key))

    def take_notices(self) -> list[Notice]:
        """Raises `RunError`, once, if the process has died while the run trains."""
        try:
            while not self.is_deserted and self._control.poll():
                notice: Notice = self._control.recv()
                self._notices.append(notice)
                self.is_deserted = notice.warning == DESERTED
        except (EOFError, OSError):
            self.is_deserted, text = True, "The process that takes the simulators' calls has died"
            if self._is_training:
                raise RunError(f"{text}. Add run.resume=true to go on.") from None
            self._notices.append(
                Notice(f"{text.lower()}, so the run ends without a score.", warning=DESERTED)
            )
        notices, self._notices = self._notices, []
        return notices

    def end_training(self) -> None:
        self._is_training = False
        self._tell(END_TRAINING)

    def finish(self) -> None:
        """Has the callers told that the run is over. Without this, they hear that it was stopped."""
        self._tell(FINISH)

    def close(self) -> None:
        self._control.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_SECONDS)
        self._process.kill()
        self._process.wait()

    def _tell(self, message: object) -> None:
        with suppress(OSError):  # `take_notices` reports a process that has died.
            self._control.send(message)
