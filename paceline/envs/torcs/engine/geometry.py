"""The track as exact straights and arcs, which give the range finders, the curvature and the outline."""

import math
from bisect import bisect_right
from cmath import rect
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

MAX_RANGE = 200.0
# The curvature sensor averages over these stretches of road, in metres ahead of the car.
CURVATURE_WINDOWS = tuple(pairwise((0, 10, 20, 35, 50, 70, 95, 125, 160, 200)))
# The next bend is sought from this many metres ahead, and each further metre counts this much less.
_BEND_LEAD, _BEND_FADE = 10, 0.98

# A longer arc would wrap around behind its own exit, and `_sweep` tells before from after by a half-plane.
_LONGEST_ARC = math.pi / 2
_LINE, _INNER_ARC, _OUTER_ARC = range(3)
_RIGHT, _LEFT = 0, -1  # In a sorted list of rays, these are the indices of the rays nearest each edge.

Point = tuple[float, float]
# A ray is its index in the result, and how far its direction points ahead of the car and to the left.
_Ray = tuple[int, float, float]
# An edge is its shape, its side of the road, and a vector and a size that `_sweep` explains.
_Edge = tuple[int, int, complex, float]
# A piece is its entry point and direction, its exit point and direction, the distance from the car beyond
# which its exit is out of range, and its two edges.
_SweptPiece = tuple[complex, complex, complex, complex, float, tuple[_Edge, _Edge]]


class RoadPiece(NamedTuple):
    """A stretch of the centre line with constant curvature, which is positive to the left."""

    x: float
    y: float
    heading: float
    length: float
    curvature: float

    def pose(self, along: float, left: float = 0.0) -> tuple[float, float, float]:
        """Returns x, y and the road's heading at `along` metres into the piece and `left` metres aside."""
        turn = along * self.curvature
        chord = 2 * math.sin(turn / 2) / self.curvature if self.curvature else along
        middle, heading = self.heading + turn / 2, self.heading + turn
        return (
            self.x + chord * math.cos(middle) - left * math.sin(heading),
            self.y + chord * math.sin(middle) + left * math.cos(heading),
            heading,
        )

    def reversed(self) -> "RoadPiece":
        x, y, heading = self.pose(self.length)
        return RoadPiece(x, y, heading + math.pi, self.length, -self.curvature)


class RangeFinders:
    """A set of range finders. Their angles are given as in SCR: in degrees, negative to the left."""

    def __init__(self, degrees: Sequence[float]) -> None:
        right_to_left = sorted((-math.radians(angle), slot) for slot, angle in enumerate(degrees))
        self.rays: list[_Ray] = [(slot, math.cos(angle), math.sin(angle)) for angle, slot in right_to_left]
        self.spread = max(abs(angle) for angle, _ in right_to_left)


class TrackGeometry:
    """The shape of a closed track of constant width, and what a car can measure on it."""

    def __init__(self, segments: Sequence[RoadPiece], width: float) -> None:
        self.width = width
        self._pieces = _regroup(segments)
        *self._starts, self.length = accumulate((piece.length for piece in self._pieces), initial=0.0)
        self._forward = [_edges(piece, width / 2) for piece in self._pieces]
        self._backward = [_edges(piece.reversed(), width / 2) for piece in self._pieces]

        # `_turned` holds how far the road has turned by each metre, and runs on past the finish line.
        metres = range(math.ceil(self.length) + CURVATURE_WINDOWS[-1][1] + 1)
        bends = (self._pieces[self._index((metre + 0.5) % self.length)].curvature for metre in metres)
        self._turned = list(accumulate(bends, initial=0.0))

    def ranges(self, x: float, y: float, yaw: float, from_start: float, finders: RangeFinders) -> list[float]:
        """Returns the distance from a point on the track to the edge, along each ray of `finders`."""
        index = self._index(from_start)
        piece = self._pieces[index]
        road = math.remainder(
            piece.heading + (from_start - self._starts[index]) * piece.curvature - yaw, math.tau
        )
        car, to_car_frame = complex(x, y), rect(1, -yaw)
        ranges = [MAX_RANGE] * len(finders.rays)
        if abs(road) + finders.spread < math.pi / 2:  # Usually every ray points down the road.
            _sweep(self._forward, index, 1, car, to_car_frame, finders.rays.copy(), ranges)
            return ranges
        for pieces, step in ((self._forward, 1), (self._backward, -1)):
            cos, sin = step * math.cos(road), step * math.sin(road)
            rays = [ray for ray in finders.rays if ray[1] * cos + ray[2] * sin >= 0]
            rays.sort(key=lambda ray: ray[2] * cos - ray[1] * sin)
            _sweep(pieces, index, step, car, to_car_frame, rays, ranges)
        return ranges

    def curvature_ahead(self, from_start: float) -> list[float]:
        """Returns the mean curvature, in 1/m, over each of `CURVATURE_WINDOWS`."""
        turned, here = self._turned, int(from_start)
        return [(turned[here + far] - turned[here + near]) / (far - near) for near, far in CURVATURE_WINDOWS]

    def pose(self, from_start: float) -> tuple[float, float, float]:
        """Returns x, y and the heading of the centre line at a distance from the start line."""
        index = self._index(from_start)
        return self._pieces[index].pose(from_start - self._starts[index])

    def bends(self) -> list[float]:
        """Returns the curvature of each metre of the lap."""
        return [after - before for before, after in pairwise(self._turned[: math.ceil(self.length) + 1])]

    def turns_right_next(self, from_start: float) -> bool:
        """Returns whether the road ahead bends more to the right than to the left, the nearest most."""
        return self._coming_bends[int(from_start)] < 0

    @cached_property
    def _coming_bends(self) -> list[float]:
        backwards = accumulate(reversed(self.bends() * 2), lambda later, bend: _BEND_FADE * later + bend)
        return list(backwards)[::-1][_BEND_LEAD:]

    def safe_speed(self, from_start: float, grip: float) -> float:
        """Returns the speed from which a car can brake for every bend in sight, at `grip` m/s² at most."""
        here = int(from_start)
        bends = pairwise(self._turned[here : here + int(MAX_RANGE)])
        return min(
            math.sqrt(grip / max(abs(after - before), 1e-3) + grip * metre)
            for metre, (before, after) in enumerate(bends)
        )

    def outline(self, left: float) -> list[Point]:
        """Returns a closed line `left` metres left of the centre line, with a point about every 2 m."""
        points = []
        for piece in self._pieces:
            count = math.ceil(piece.length / 2)
            points += [piece.pose(piece.length * step / count, left)[:2] for step in range(count)]
        return [*points, points[0]]

    def _index(self, from_start: float) -> int:
        return bisect_right(self._starts, from_start, lo=1) - 1


def _regroup(segments: Sequence[RoadPiece]) -> list[RoadPiece]:
    """Joins the many short segments into which TORCS slices a bend, so that rays cross fewer pieces."""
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
        pieces += [RoadPiece(*piece.pose(part * length), length, piece.curvature) for part in range(count)]
    return pieces


def _edges(piece: RoadPiece, half_width: float) -> _SweptPiece:
    """Returns a piece in the form that `_sweep` reads.

    Points are complex numbers, so that one multiplication turns them into the car's frame.
    """
    entry, inward = complex(piece.x, piece.y), rect(1, piece.heading)
    left = inward * 1j
    if piece.curvature:
        radius, center = 1 / abs(piece.curvature), entry + left / piece.curvature
        inside, outside = (_LEFT, _RIGHT) if piece.curvature > 0 else (_RIGHT, _LEFT)
        # The inner edge comes first, because it hides part of the outer one.
        edges = (
            (_INNER_ARC, inside, center, (radius - half_width) ** 2),
            (_OUTER_ARC, outside, center, (radius + half_width) ** 2),
        )
    else:
        offset = (entry / left).real
        edges = ((_LINE, _LEFT, left, half_width + offset), (_LINE, _RIGHT, -left, half_width - offset))
    x, y, heading = piece.pose(piece.length)
    return entry, inward, complex(x, y), rect(1, heading), MAX_RANGE + half_width, edges


def _sweep(
    pieces: list[_SweptPiece],
    index: int,
    step: int,
    car: complex,
    to_car_frame: complex,
    rays: list[_Ray],
    ranges: list[float],
) -> None:
    """Follows all the rays down the road together, a piece at a time, and fills in where each one ends.

    Rays from one point never cross, so only the leftmost can be next to meet the left edge, and likewise
    on the right. That costs one test a ray plus two a piece, where casting each alone costs their product.
    Following the road also keeps a bridge over it from counting as an edge.
    """
    while rays:
        entry, inward, exit_point, outward, reach, edges = pieces[index]
        exit_point -= car
        to_exit = (exit_point / outward).real
        outward *= to_car_frame
        out_x, out_y = outward.real, outward.imag
        # A line is its outward normal and its offset along that; an arc is its centre and squared radius.
        for shape, side, vector, size in edges:
            if shape == _LINE:
                size -= (car / vector).real
                vector *= to_car_frame
            else:
                vector = (vector - car) * to_car_frame
                size -= abs(vector) ** 2
            x, y = vector.real, vector.imag
            while rays:
                slot, dx, dy = rays[side]
                toward = x * dx + y * dy
                if shape == _OUTER_ARC:
                    distance = toward + math.sqrt(abs(toward * toward + size))
                elif toward <= 0.0:
                    break
                elif shape == _LINE:
                    distance = size / toward
                elif toward * toward + size < 0.0:
                    break
                elif ((car + toward * complex(dx, dy) / to_car_frame - entry) / inward).real < 0.0:
                    break  # The ray met the circle before this piece began.
                else:
                    distance = toward - math.sqrt(toward * toward + size)
                if distance * (dx * out_x + dy * out_y) > to_exit:
                    break
                if distance < MAX_RANGE:
                    ranges[slot] = distance if distance > 0.0 else 0.0
                del rays[side]
        if abs(exit_point) > reach:
            return
        index = (index + step) % len(pieces)
