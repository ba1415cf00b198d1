"""Bindings to TORCS's shared libraries through ctypes.

The libraries keep their state in globals, so only a simulator process loads them. There, each race has a
copy of the physics, and each track a copy of the loader.
"""

import math
import os
from collections.abc import Callable
from ctypes import CDLL, POINTER, RTLD_GLOBAL, byref, c_char_p, c_float, c_int, c_void_p, sizeof
from functools import cache
from pathlib import Path
from typing import Any

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine import layout
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.layout import Car, RaceInfo, Segment, Track, TrackPosition

_READ_FILE = 1
_MERGE_AND_RELEASE_BOTH = 15
_FROM_THE_MIDDLE = 1


def bind(library: CDLL, symbol: str, result: type | None, *arguments: type) -> Callable[..., Any]:
    """Returns a library's C function, declared with the given result type and argument types."""
    try:
        function = library[symbol]
    except AttributeError:
        raise UsageError(
            f"This TORCS has no {symbol}, so it is not version 1.3.7. Install Debian's `torcs` package."
        ) from None
    function.restype = result
    if arguments:
        function.argtypes = arguments
    return function


def load(name: str | os.PathLike[str], *, own_globals: bool = False) -> CDLL:
    """Loads a shared library for those that are loaded later to use, or else a copy with `own_globals`."""
    try:
        if not own_globals:
            return CDLL(str(name), RTLD_GLOBAL)
        # The linker loads a path only once, so the file stays open and its number is never used again.
        copy = Path(f"/proc/self/fd/{os.memfd_create(Path(name).name)}")
        copy.write_bytes(Path(name).read_bytes())
        return CDLL(str(copy), os.RTLD_LOCAL)
    except OSError as error:
        raise UsageError(f"Cannot load {name} ({error}). Run `sudo apt install --reinstall torcs`.") from None


@cache
def _load_base(root: Path) -> CDLL:
    """Returns the library of parameter files, which would forget the open ones if it were set up again."""
    load(root / "lib/libtxml.so")
    base = load(root / "lib/libtgf.so")
    bind(base, "_Z6GfInitv", None)()
    return base


class TorcsLibraries:
    """Holds the functions of TORCS's track loader and parameter files, and of the physics for one race."""

    def __init__(self, install: TorcsInstall) -> None:
        layout.check(sizeof(c_void_p) == 8, "the size of a pointer")
        self.install = install
        root = install.libraries
        self.base = base = _load_base(root)
        self.tools = tools = load(root / "lib/librobottools.so")
        physics = load(root / "modules/simu/simuv2.so", own_globals=True)

        key = (c_void_p, c_char_p, c_char_p)  # A parameter is found by its file, its section and its name.
        self.get_number = bind(base, "_Z12GfParmGetNumPvPKcS1_S1_f", c_float, *key, c_char_p, c_float)
        self.set_number = bind(base, "_Z12GfParmSetNumPvPKcS1_S1_f", c_int, *key, c_char_p, c_float)
        self.get_text = bind(base, "_Z12GfParmGetStrPvPKcS1_S1_", c_char_p, *key, c_char_p)
        self._read = bind(base, "_Z14GfParmReadFilePKci", c_void_p, c_char_p, c_int)
        self._merge = bind(base, "_Z18GfParmMergeHandlesPvS_i", c_void_p, c_void_p, c_void_p, c_int)
        self.release = bind(base, "_Z19GfParmReleaseHandlePv", None, c_void_p)
        self.set_home = bind(base, "_Z11SetLocalDirPc", None, c_char_p)

        place, number = POINTER(TrackPosition), POINTER(c_float)
        self._to_world = bind(
            tools, "_Z19RtTrackLocal2GlobalP10tTrkLocPosPfS1_i", None, place, number, number, c_int
        )
        self.height = bind(tools, "_Z14RtTrackHeightLP10tTrkLocPos", c_float, place)

        self.start = bind(physics, "_Z7SimInitiP6tTrackff", None, c_int, POINTER(Track), c_float, c_float)
        self.add_car = bind(physics, "_Z9SimConfigP6CarEltP6RmInfo", None, POINTER(Car), POINTER(RaceInfo))
        # `tick` takes a pointer to the Situation, a double and an int. Callers pass ready-made C values and
        # the types are left undeclared, because converting the arguments would cost a fifth of a tick.
        self.tick = bind(physics, "_Z9SimUpdateP9Situationdi", None)
        self.stop = bind(physics, "_Z11SimShutdownv", None)

    def read_parameters(self, file: os.PathLike[str]) -> int:
        """Opens one of TORCS's XML parameter files and returns its handle."""
        handle: int | None = self._read(os.fsencode(file), _READ_FILE)
        if not handle:
            raise UsageError(f"TORCS cannot read {file}. Run `sudo apt install --reinstall torcs-data`.")
        return handle

    def read_car(self, name: str) -> int:
        """Returns a handle to a car's parameters, merged over those of its category."""
        car = self.read_parameters(self.install.car_file(name))
        category = self.get_text(car, b"Car", b"category", b"").decode()
        defaults = self.read_parameters(self.install.data / "categories" / f"{category}.xml")
        return self.merge(defaults, car)

    def merge(self, base: int, changes: int) -> int:
        """Returns a handle to `base` with `changes` on top, and releases both."""
        return self._merge(base, changes, _MERGE_AND_RELEASE_BOTH)

    def read_track(self, name: str) -> tuple[Track, list[Segment]]:
        """Returns a track and its segments, from the start line on. They last as long as the process."""
        file = self.install.track_file(name)
        # A loader frees its previous track, which another race may be driving on.
        loader = load(self.install.libraries / "modules/track/track.so", own_globals=True)
        track = bind(loader, "_Z12TrackBuildv1Pc", POINTER(Track), c_char_p)(os.fsencode(file)).contents
        layout.check(0 < track.segment_count < 100_000 and 1 < track.width < 100, "the track's size")
        segments = []
        segment = Segment.from_address(track.last_segment)
        for _ in range(track.segment_count):
            layout.check(bool(segment.next) and segment.width == track.width, "a track segment")
            segment = segment.next.contents
            segments.append(segment)
        length = sum(segment.length for segment in segments)
        layout.check(math.isclose(length, track.length, rel_tol=1e-3), "the track's length")
        return track, segments

    def to_world(self, position: TrackPosition) -> tuple[float, float]:
        x, y = c_float(), c_float()
        self._to_world(position, byref(x), byref(y), _FROM_THE_MIDDLE)
        return x.value, y.value
