"""Finds the installed TORCS, with its tracks, cars and robots, without loading any of it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from paceline.core.errors import UsageError

PREFIX_VARIABLE = "PACELINE_TORCS_PREFIX"


class Robot(NamedTuple):
    """One of TORCS's built-in drivers, which TORCS knows by its module and its number in that module."""

    name: str
    module: str
    number: int
    car: str


@dataclass(frozen=True)
class TorcsInstall:
    """The folders that hold an installed TORCS's libraries and data."""

    libraries: Path
    data: Path

    def tracks(self) -> dict[str, Path]:
        return self._described_folders("tracks/*/*")

    def cars(self) -> dict[str, Path]:
        return self._described_folders("cars/*")

    def track_file(self, name: str) -> Path:
        return _look_up("track", name, self.tracks())

    def car_file(self, name: str) -> Path:
        return _look_up("car", name, self.cars())

    def robots(self) -> list[Robot]:
        robots = []
        for module in sorted(path.stem for path in self.libraries.glob("drivers/*/*.so")):
            description = self.data / "drivers" / module / f"{module}.xml"
            if module == "human" or not description.is_file():
                continue
            # These files name external DTDs and mix encodings, which a strict XML parser refuses.
            text = description.read_text(errors="replace")
            for number, entry in re.findall(r'<section name="(\d+)">(.*?)</section>', text, re.DOTALL):
                fields = dict(re.findall(r'name="([^"]*)"\s+val="([^"]*)"', entry))
                name = fields.get("name", f"{module} {number}")
                robots.append(Robot(name, module, int(number), fields.get("car name", "")))
        return robots

    def opponents(self, count: int, car: str, besides: Robot | None = None) -> list[Robot]:
        """Returns robots to race against: first those that drive this car, and then those of its class."""
        kind = car.rpartition("-")[2]
        robots = [robot for robot in self.robots() if robot != besides] if count else []
        robots.sort(key=lambda r: (r.car != car, not r.car.endswith(kind), r.car))
        if count > len(robots):
            raise UsageError(f"This TORCS has only {len(robots)} robots. Lower opponents={count}.")
        return robots[:count]

    def robot(self, name: str, car: str) -> Robot:
        """Returns the robot of this car that has this name, such as `berniw 3`, or this module."""
        robots = [robot for robot in self.robots() if robot.car == car]
        for robot in robots:
            if str(name).lower() in (robot.name.lower(), robot.module):
                return robot
        choices = f"Choose from: {', '.join(r.module for r in robots)}" if robots else "Choose another car"
        raise UsageError(f"TORCS has no robot {name!r} that drives {car}. {choices}.")

    def check_names(self, tracks: Iterable[str], car: str) -> None:
        """Raises a `UsageError` that lists the choices if a track or the car is not installed."""
        for track in tracks:
            self.track_file(track)
        self.car_file(car)

    def _described_folders(self, pattern: str) -> dict[str, Path]:
        files = {folder.name: folder / f"{folder.name}.xml" for folder in self.data.glob(pattern)}
        return {name: file for name, file in sorted(files.items()) if file.is_file()}


def find_install() -> TorcsInstall:
    """Returns the installed TORCS, or raises a `UsageError` that says how to install it."""
    chosen = os.environ.get(PREFIX_VARIABLE)
    prefixes = [Path(chosen).absolute()] if chosen else [Path("/usr"), Path("/usr/local")]
    for prefix in prefixes:
        data = prefix / "share/games/torcs"
        for libraries in (*prefix.glob("lib/*/torcs"), *prefix.glob("lib*/torcs")):
            if (libraries / "modules/simu/simuv2.so").is_file() and (data / "tracks").is_dir():
                return TorcsInstall(libraries, data)
    raise UsageError(
        f"TORCS is not installed under {' or '.join(map(str, prefixes))}. "
        f"Run `sudo apt install torcs`, or set {PREFIX_VARIABLE} to the prefix it was installed with."
    )


def _look_up(kind: str, name: str, files: dict[str, Path]) -> Path:
    if not isinstance(name, str) or name not in files:
        raise UsageError(f"TORCS has no {kind} {name!r}. Choose from: {', '.join(files)}.")
    return files[name]
