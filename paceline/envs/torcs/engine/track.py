"""A track that TORCS has loaded, and positions on it."""

import math
from bisect import bisect_right
from ctypes import addressof
from functools import cached_property
from typing import NamedTuple

from paceline.envs.torcs.engine.edges import RoadEdges
from paceline.envs.torcs.engine.geometry import Point, RoadPiece, TrackGeometry
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.layout import LEFT_TURN, STRAIGHT, Segment, TrackPosition
from paceline.envs.torcs.engine.libraries import TorcsLibraries
from paceline.envs.torcs.engine.line import RacingLine
from paceline.envs.torcs.engine.road import Ground, RoadProfile

_GRID = b"Starting Grid"
_GRID_SETTINGS = (
    b"rows", b"distance to start", b"distance between columns", b"offset within a column", b"initial height",
)  # fmt: skip
_LOADED: dict[str, "LoadedTrack"] = {}


class Grid(NamedTuple):
    """The shape of a starting grid, in metres. A track may have its own value for each part."""

    rows: int = 1
    behind_line: float = 25
    column_gap: float = 20
    stagger: float = 10
    height: float = 0.2

    @classmethod
    def for_cars(cls, cars: int) -> "Grid":
        return cls(rows=min(2, cars))


class GridPlace(NamedTuple):
    """Where a car starts: the metres past the line, its `track_pos`, and the height that it drops from."""

    progress: float
    track_pos: float
    height: float


class LoadedTrack:
    """Loads a track, and converts between TORCS's positions on it and distances from the start line."""

    def __init__(self, torcs: TorcsLibraries, name: str) -> None:
        self._torcs = torcs
        self.struct, self._segments = torcs.read_track(name)
        self.half_width: float = self.struct.width / 2
        pieces = [_piece(segment) for segment in self._segments]
        self.geometry = TrackGeometry(pieces, self.struct.width)
        self.length = self.geometry.length

        # Each segment's address maps to the distance and the heading at its start, and to the metres and
        # the turn in one unit of `to_start`.
        self._scales: dict[int, tuple[float, float, float, float]] = {}
        self._starts = []
        start = 0.0
        for segment, piece in zip(self._segments, pieces, strict=True):
            metres = segment.radius if piece.curvature else 1.0
            self._scales[addressof(segment)] = (start, piece.heading, metres, metres * piece.curvature)
            self._starts.append(start)
            start += piece.length

    def holds(self, position: TrackPosition) -> bool:
        """Returns whether the position is on one of this track's segments."""
        return position.segment in self._scales

    def locate(self, position: TrackPosition) -> tuple[float, float]:
        """Returns a position's distance from the start line, and the road's heading there."""
        start, heading, metres, turn = self._scales[position.segment]
        along = position.to_start
        return start + along * metres, heading + along * turn

    def position(self, from_start: float, track_pos: float) -> TrackPosition:
        address = addressof(self._segments[bisect_right(self._starts, from_start) - 1])
        start, _, metres, _ = self._scales[address]
        left = track_pos * self.half_width
        return TrackPosition(
            segment=address,
            to_start=(from_start - start) / metres,
            to_right=self.half_width + left,
            to_middle=left,
        )

    def grid_places(self, cars: int) -> list[GridPlace]:
        """Returns the places from pole position back. The console races in `robots` start from the same."""
        torcs, parameters = self._torcs, self.struct.parameters
        first_turn = next(segment.kind for segment in self._segments if segment.kind != STRAIGHT)
        inside = b"left" if first_turn == LEFT_TURN else b"right"
        side = 1 if torcs.get_text(parameters, _GRID, b"pole position side", inside) == b"left" else -1
        usual = zip(_GRID_SETTINGS, Grid.for_cars(cars), strict=True)
        grid = Grid(*(torcs.get_number(parameters, _GRID, name, None, value) for name, value in usual))
        rows = max(1, int(grid.rows))
        return [
            GridPlace(
                -(grid.behind_line + column * grid.column_gap + row * grid.stagger),
                side * (1 - 2 * (row + 1) / (rows + 1)),
                grid.height if cars > 1 else Grid().height,
            )
            for column, row in (divmod(place, rows) for place in range(cars))
        ]

    @cached_property
    def road(self) -> RoadProfile:
        return RoadProfile(self.geometry, self._ground)

    @cached_property
    def line(self) -> RacingLine:
        return RacingLine(self.geometry, self._ground)

    @cached_property
    def edges(self) -> RoadEdges:
        return RoadEdges(self.geometry)

    def _ground(self, from_start: float) -> Ground:
        left, right = (self.position(from_start, side) for side in (0.5, -0.5))
        friction = Segment.from_address(left.segment).surface.contents.friction
        left_height, right_height = self._torcs.height(left), self._torcs.height(right)
        return Ground(
            (left_height + right_height) / 2, (left_height - right_height) / self.half_width, friction
        )


def load_track(torcs: TorcsLibraries, name: str) -> LoadedTrack:
    """Returns the process's only copy of a track, which its races share and later resets come back to."""
    if name not in _LOADED:
        _LOADED[name] = LoadedTrack(torcs, name)
    return _LOADED[name]


class TrackShapeReader:
    """Reads the outline of a track in a simulator process, without putting a car on it."""

    def __init__(self, install: TorcsInstall) -> None:
        self._torcs = TorcsLibraries(install)

    def edges(self, name: str) -> list[list[Point]]:
        """Returns the left and the right edge of a track, each as a closed line."""
        track = load_track(self._torcs, name)
        return [track.geometry.outline(side * track.half_width) for side in (1, -1)]


def _piece(segment: Segment) -> RoadPiece:
    heading = segment.heading
    cos, sin = math.cos(heading), math.sin(heading)
    if segment.kind == STRAIGHT:
        (x, y), left = segment.start_right, segment.width / 2
        return RoadPiece(x - left * sin, y + left * cos, heading, segment.length, 0.0)
    (x, y), radius = segment.center, segment.radius if segment.kind == LEFT_TURN else -segment.radius
    return RoadPiece(x + radius * sin, y - radius * cos, heading, segment.radius * segment.arc, 1 / radius)
