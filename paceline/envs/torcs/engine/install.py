"""Finds the installed TORCS, its tracks and its cars, without loading any of it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from paceline.core.errors import UsageError

PREFIX_VARIABLE = "PACELINE_TORCS_PREFIX"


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
