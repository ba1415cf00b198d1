"""Lets the cars of a vector share a simulator process, with one message each way for a step of them all.

One interpreter for many cars stays in the processor's cache, which an interpreter for each does not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from paceline.envs.torcs.engine.backend import CarLostError
from paceline.envs.torcs.engine.install import TorcsInstall, find_install
from paceline.envs.torcs.env import TorcsEnv
from paceline.envs.torcs.episode.fleet import Call, Fleet
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.process.handle import (
    Arguments,
    Host,
    Returned,
    SimulatorLostError,
    SimulatorProcess,
)


class FleetProcess:
    """Gathers the calls to a fleet's cars, sends them together and keeps each result until it is fetched."""

    def __init__(self, settings: TorcsSettings, install: TorcsInstall, size: int) -> None:
        self.process = SimulatorProcess(
            install, Fleet, settings, install, size, timeout=settings.process_timeout
        )
        self._queued: dict[int, Call] = {}
        self._sent: tuple[list[int], Callable[[], dict[int, object]]] | None = None
        self._results: dict[int, object] = {}

    def queue(self, car: int, call: Call) -> None:
        if car in self._queued:  # An interrupt came before `send`, so some cars would skip a call.
            self.process.close()
        self._queued[car] = call

    def send(self) -> None:
        if self._queued:
            calls, self._queued = self._queued, {}
            self._sent = list(calls), self.process.begin_call(Fleet.call_each, calls)

    def fetch(self, car: int) -> Any:
        self.send()
        if self._sent:
            (cars, receive), self._sent = self._sent, None
            try:
                self._results = receive()
            except SimulatorLostError as error:
                self._results = dict.fromkeys(cars, error)
        if isinstance(result := self._results.pop(car), CarLostError):
            raise result
        return result


class Seat(Host[EpisodeRules]):
    """One car's part of a fleet's process. It stays with that process, so its episode ends if that dies."""

    def __init__(self, fleet: FleetProcess, car: int) -> None:
        self._fleet, self._car, self.popen = fleet, car, fleet.process.popen

    @property
    def usable(self) -> bool:
        return self._fleet.process.usable

    def begin_call(
        self, method: Callable[[EpisodeRules, *Arguments], Returned], *arguments: *Arguments
    ) -> Callable[[], Returned]:
        self._fleet.queue(self._car, (method.__name__, arguments))
        return partial(self._fleet.fetch, self._car)

    def close(self) -> None:
        self._fleet.process.close()


class Garage:
    """Seats `size` cars in one simulator process, and starts another when that one is lost."""

    def __init__(self, settings: TorcsSettings, size: int) -> None:
        self._settings, self._size = settings, size
        self._fleet: FleetProcess | None = None

    def seat(self, car: int) -> Seat:
        if not (self._fleet and self._fleet.process.usable):
            self._fleet = FleetProcess(self._settings, find_install(), self._size)
        return Seat(self._fleet, car)

    def send(self) -> None:
        """Starts the work that the cars have queued."""
        if self._fleet:
            self._fleet.send()


class SeatedEnv(TorcsEnv):
    """A `TorcsEnv` whose race runs in a garage's process."""

    def __init__(self, garage: Garage, car: int, /, **keywords: object) -> None:
        self._seat = partial(garage.seat, car)
        super().__init__(**keywords)

    def _start_process(self) -> Seat:
        return self._seat()
