"""Plays episodes into a dataset, and keeps the finished ones however the recording ends."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import gymnasium as gym

from paceline.actors.recorded import Controller, find_unusable, play
from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.reports import Episode
from paceline.core.seeding import derive_seed
from paceline.envs.spaces import Codec
from paceline.platform.datasets.writing import DatasetWriter
from paceline.platform.training.signals import StopRequest, stop_signals


def record_episodes(
    env: gym.Env,
    codec: Codec,
    control: Controller,
    writer: DatasetWriter,
    count: int,
    seed: int,
    stop: StopRequest,
) -> Iterator[Episode]:
    """Yields each episode once it is written."""
    for number in range(count):
        try:
            with _interrupted_by(stop):
                recording, episode = play(env, codec, control, derive_seed(seed, "record", number))
        except (UsageError, RunError):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise RunError(
                f"The environment raised {error!r} in episode {number + 1}, at {place.filename}, "
                f"line {place.lineno}."
            ) from error
        if name := find_unusable(recording, codec):
            raise RunError(
                f"Episode {number + 1} gave a NaN or an infinity in its {name}. Fix the environment."
            )
        writer.add(recording)
        yield episode


@contextmanager
def _interrupted_by(stop: StopRequest) -> Iterator[None]:
    """Raises `Stopped` as soon as a signal is caught, even within a slow step."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: handler for n in stop_signals() if is_main and callable(handler := signal.getsignal(n))}

    def check() -> None:
        if number := stop.signal_number:
            raise Stopped(number)

    def handle(number: int, frame: FrameType | None) -> None:
        is_first = not stop.signal_number
        handlers[signal.Signals(number)](number, frame)
        if is_first:
            check()

    try:
        for number in handlers:
            signal.signal(number, handle)
        check()
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
