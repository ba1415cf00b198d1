"""The track as exact straights and arcs: range finders, curvature ahead and the outline."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

MAX_RANGE = 200.0
CURVATURE_WINDOWS = tuple(pairwise((0, 10, 20, 35, 50, 70, 95, 125, 160, 200)))  # Metres ahead.

# A longer arc would wrap around behind its own exit, and `_sweep` tells before from after by a half-plane.
_LONGEST_ARC = math.pi / 2
_LINE, _INNER_ARC, _OUTER_ARC = range(3)
_RIGHT, _LEFT = 0, -1  # The end of a sorted list of rays that can meet each edge.

Point = tuple[float, float]
_Ray = tuple[float, int, float, float]  # How far it leans left, its place in the result, its direction.


class Piece(NamedTuple):
    """A stretch of the centre line with constant curvature, which is positive to the left."""

    x: float
    y: float
    heading: float
    length: float
    curvature: float

    def pose(self, along: float, left: float = 0.0) -> tuple[float, float, float]:
        turn = along * self.curvature
        chord = 2 * math.sin(turn / 2) / self.curvature if self.curvature else along
        middle, heading = self.heading + turn / 2, self.heading + turn
        return (
            self.x + chord * math.cos(middle) - left * math.sin(heading),
            self.y + chord * math.sin(middle) + left * math.cos(heading),
            heading,
        )

    def reversed(self) -> "Piece":
        x, y, heading = self.pose(self.length)
        return Piece(x, y, heading + math.pi, self.length, -self.curvature)


class Geometry:
    def __init__(self, segments: Sequence[Piece], width: float) -> None:
        self.width = width
        self._pieces = _regroup(segments)
        *self._starts, self.length = accumulate((piece.length for piece in self._pieces), initial=0.0)
        self._forward = [_edges(piece, width / 2) for piece in self._pieces]
        self._backward = [_edges(piece.reversed(), width / 2) for piece in self._pieces]

        # How far the road has turned by each metre, running on past the finish line.
        metres = range(math.ceil(self.length) + CURVATURE_WINDOWS[-1][1] + 1)
        bends = (self._pieces[self._index((metre + 0.5) % self.length)].curvature for metre in metres)
        self._turned = list(accumulate(bends, initial=0.0))

    def ranges(self, x: float, y: float, yaw: float, from_start: float, fan: Sequence[Point]) -> list[float]:
        """From a point on the track, the distance to its edge along each of `fan` (x ahead, y left)."""
        index = self._index(from_start)
        piece = self._pieces[index]
        heading = piece.heading + (from_start - self._starts[index]) * piece.curvature
        road_x, road_y, cos, sin = math.cos(heading), math.sin(heading), math.cos(yaw), math.sin(yaw)
        ahead: list[_Ray] = []
        behind: list[_Ray] = []
        for slot, (forward, left) in enumerate(fan):
            dx, dy = cos * forward - sin * left, sin * forward + cos * left
            if dx * road_x + dy * road_y >= 0:
                ahead.append((dy * road_x - dx * road_y, slot, dx, dy))
            else:
                behind.append((dx * road_y - dy * road_x, slot, dx, dy))
        ranges = [MAX_RANGE] * len(fan)
        _sweep(self._forward, index, 1, x, y, ahead, ranges)
        _sweep(self._backward, index, -1, x, y, behind, ranges)
        return ranges

    def curvature_ahead(self, from_start: float) -> list[float]:
        """Mean curvature (1/m) over each of `CURVATURE_WINDOWS`."""
        turned, here = self._turned, int(from_start)
        return [(turned[here + far] - turned[here + near]) / (far - near) for near, far in CURVATURE_WINDOWS]

    def safe_speed(self, from_start: float, grip: float) -> float:
        """The speed from which a car can brake for every bend in sight, using `grip` m/s² at most."""
        here = int(from_start)
        bends = pairwise(self._turned[here : here + int(MAX_RANGE)])
        return min(
            math.sqrt(grip / max(abs(after - before), 1e-3) + grip * metre)
            for metre, (before, after) in enumerate(bends)
        )

    def outline(self, left: float) -> list[Point]:
        """A closed line `left` metres left of the centre line, with a point every two metres or so."""
        points = []
        for piece in self._pieces:
            count = math.ceil(piece.length / 2)
            points += [piece.pose(piece.length * step / count, left)[:2] for step in range(count)]
        return [*points, points[0]]

    def _index(self, from_start: float) -> int:
        return bisect_right(self._starts, from_start, lo=1) - 1


def fan_of(degrees: Sequence[float]) -> list[Point]:
    """Unit vectors for SCR's range finder angles, which are negative to the left."""
    return [(math.cos(math.radians(angle)), -math.sin(math.radians(angle))) for angle in degrees]


def _regroup(segments: Sequence[Piece]) -> list[Piece]:
    """TORCS slices a bend into many short segments. Rays cross far fewer pieces once those are joined."""
    joined = [segments[0]]
    for segment in segments[1:]:
        last = joined[-1]
        continues = math.dist(last.pose(last.length)[:2], (segment.x, segment.y)) < 0.002
        if continues and segment.curvature == last.curvature:
            joined[-1] = last._replace(length=last.length + segment.length)
        else:
            joined.append(segment)
    pieces = []
    for piece in joined:
        count = int(abs(piece.curvature) * piece.length / _LONGEST_ARC) + 1
        length = piece.length / count
        pieces += [Piece(*piece.pose(part * length), length, piece.curvature) for part in range(count)]
    return pieces


def _edges(piece: Piece, half_width: float) -> tuple:
    """A piece as `_sweep` reads it: the entry and exit (a point and a direction each), then both edges."""
    x, y, heading, length, curvature = piece
    cos, sin = math.cos(heading), math.sin(heading)
    if curvature:
        radius = 1 / abs(curvature)
        center = (x - sin / curvature, y + cos / curvature)
        inside, outside = (_LEFT, _RIGHT) if curvature > 0 else (_RIGHT, _LEFT)
        # The inner edge comes first, because it hides part of the outer one.
        edges = (
            (_INNER_ARC, inside, *center, (radius - half_width) ** 2),
            (_OUTER_ARC, outside, *center, (radius + half_width) ** 2),
        )
    else:
        offset = y * cos - x * sin
        edges = (
            (_LINE, _LEFT, -sin, cos, half_width + offset),
            (_LINE, _RIGHT, sin, -cos, half_width - offset),
        )
    exit_x, exit_y, exit_heading = piece.pose(length)
    reach = (MAX_RANGE + half_width) ** 2
    return x, y, cos, sin, exit_x, exit_y, math.cos(exit_heading), math.sin(exit_heading), reach, edges


def _sweep(
    pieces: list[tuple], index: int, step: int, x: float, y: float, rays: list[_Ray], ranges: list[float]
) -> None:
    """Follows all the rays down the road together, a piece at a time, and fills in where each one ends.

    Rays from one point never cross, so only the leftmost can be next to meet the left edge, and likewise
    on the right. That costs one test a ray plus two a piece, where casting each alone costs their product.
    Following the road also keeps a bridge over it from counting as an edge.
    """
    rays.sort()
    while rays:
        in_x, in_y, in_cos, in_sin, out_x, out_y, out_cos, out_sin, reach, edges = pieces[index]
        out_x -= x
        out_y -= y
        to_exit = out_x * out_cos + out_y * out_sin
        # A line is its outward normal (a, b) and offset c; an arc is its centre (a, b) and squared radius c.
        for shape, side, a, b, c in edges:
            if shape == _LINE:
                c -= a * x + b * y
            else:
                a -= x
                b -= y
                c -= a * a + b * b
            while rays:
                _, slot, dx, dy = rays[side]
                toward = a * dx + b * dy
                if shape == _LINE:
                    if toward <= 0:
                        break
                    distance = c / toward
                elif shape == _OUTER_ARC:
                    distance = toward + math.sqrt(abs(toward * toward + c))
                else:
                    if toward <= 0 or toward * toward + c < 0:
                        break
                    if (x + toward * dx - in_x) * in_cos + (y + toward * dy - in_y) * in_sin < 0:
                        break  # It met the circle before this piece began.
                    distance = toward - math.sqrt(toward * toward + c)
                if distance * (dx * out_cos + dy * out_sin) > to_exit:
                    break
                if distance < MAX_RANGE:
                    ranges[slot] = distance if distance > 0 else 0.0
                del rays[side]
        if out_x * out_x + out_y * out_y > reach:
            return
        index = (index + step) % len(pieces)
