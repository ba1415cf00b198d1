"""A track that TORCS has loaded, and positions on it."""

import math
from bisect import bisect_right
from ctypes import addressof

from paceline.envs.torcs.engine.geometry import Point, RoadPiece, TrackGeometry
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.layout import LEFT_TURN, STRAIGHT, Segment, TrackPosition
from paceline.envs.torcs.engine.libraries import TorcsLibraries

_GRID = b"Starting Grid"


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

    def pole_position(self) -> tuple[float, float]:
        """Returns the distance from the start line and the `track_pos` of the first place on the grid.

        The races in `robots` start from the same place, so first laps can be compared.
        """
        torcs, parameters = self._torcs, self.struct.parameters
        first_turn = next(segment.kind for segment in self._segments if segment.kind != STRAIGHT)
        inside = b"left" if first_turn == LEFT_TURN else b"right"
        side = torcs.get_text(parameters, _GRID, b"pole position side", inside)
        rows = max(1, int(torcs.get_number(parameters, _GRID, b"rows", None, 1)))
        behind_line = torcs.get_number(parameters, _GRID, b"distance to start", None, 25)
        off_center = 1 - 2 / (rows + 1)
        return self.length - behind_line, off_center if side == b"left" else -off_center


class TrackShapeReader:
    """Reads the outline of a track in a simulator process, without putting a car on it."""

    def __init__(self, install: TorcsInstall) -> None:
        self._torcs = TorcsLibraries(install)

    def edges(self, name: str) -> list[list[Point]]:
        """Returns the left and the right edge of a track, each as a closed line."""
        track = LoadedTrack(self._torcs, name)
        return [track.geometry.outline(side * track.half_width) for side in (1, -1)]

    def close(self) -> None:
        """Does nothing, because the reader holds nothing that outlives its process."""


def _piece(segment: Segment) -> RoadPiece:
    heading = segment.heading
    cos, sin = math.cos(heading), math.sin(heading)
    if segment.kind == STRAIGHT:
        (x, y), left = segment.start_right, segment.width / 2
        return RoadPiece(x - left * sin, y + left * cos, heading, segment.length, 0.0)
    (x, y), radius = segment.center, segment.radius if segment.kind == LEFT_TURN else -segment.radius
    return RoadPiece(x + radius * sin, y - radius * cos, heading, segment.radius * segment.arc, 1 / radius)
