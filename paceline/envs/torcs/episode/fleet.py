"""Plays the episodes of several lone cars in one simulator process."""

from collections.abc import Mapping

from paceline.envs.torcs.engine.backend import CarLostError
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.episode.settings import TorcsSettings

Call = tuple[str, tuple[object, ...]]
"""The name of a method of `EpisodeRules`, and its arguments."""


def can_share_a_process(settings: TorcsSettings) -> bool:
    """Robots and the renderer keep their state in globals, so each race with either needs its own process."""
    has_globals = settings.opponents or settings.coach or settings.camera or settings.render_mode
    return settings.backend == "simulator" and not has_globals


class Fleet:
    """Cars that each have a race to themselves, with its own physics, track and clock."""

    def __init__(self, settings: TorcsSettings, install: TorcsInstall, size: int) -> None:
        self._races = [EpisodeRules(settings, install, 1) for _ in range(size)]

    def call_each(self, calls: Mapping[int, Call]) -> dict[int, object]:
        """Returns each car's result. A car that is lost has its error as its result, and the others go on."""
        results = {}
        for car, (method, arguments) in calls.items():
            try:
                results[car] = getattr(self._races[car], method)(*arguments)
            except CarLostError as error:
                results[car] = error
        return results
