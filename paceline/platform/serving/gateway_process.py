"""The main program of a run's gateway, which lives until the run closes its pipe or dies."""

import asyncio
import gc
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from paceline.platform.serving.app import ProtocolApp
from paceline.platform.serving.connections import server_options
from paceline.platform.serving.gateway import END_TRAINING
from paceline.platform.serving.switchboard import Switchboard
from paceline.web.server import serving

LINGER_SECONDS = 2.0


def main(control_descriptor: int, callers_descriptor: int, workers_descriptor: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # These may go to all of a job's processes.
        signal.signal(number, signal.SIG_IGN)
    control = Connection(control_descriptor)
    for_callers, for_workers = (socket.socket(fileno=d) for d in (callers_descriptor, workers_descriptor))
    settings, token, key = control.recv()
    board = Switchboard(settings, for_workers, key, control.send)
    gc.freeze()
    with serving(ProtocolApp(board, token), for_callers, **server_options(board.limits)):
        loop: asyncio.AbstractEventLoop = board.loop.result(timeout=60)
        with suppress(EOFError, OSError):
            while control.recv() == END_TRAINING:
                loop.call_soon_threadsafe(board.end_training)
            loop.call_soon_threadsafe(board.close, 410, "The run has finished.")
            control.recv()
        loop.call_soon_threadsafe(
            board.close, 503, "The run has been stopped. Call again once it is resumed."
        )
        # A simulator that is in a step should hear why, and not find the port closed.
        deadline = time.monotonic() + LINGER_SECONDS
        while board.expects_calls and time.monotonic() < deadline:
            time.sleep(0.05)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
