"""Ghosts, which replay the robots' races around a lone driver at a fraction of the cost of real robots.

A car that hits a real robot crashes, so PPO learns to follow before it finds out how to pass. A ghost can be
driven through at a price, which falls as the car moves aside.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from paceline.envs.torcs.engine import traffic
from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.recorder import LAPS, ROW_SECONDS, RecordedRace, Trace

_NEW_FIELD_GAPS = 12.0, 45.0
_NEAR_BEHIND, _NEAR_AHEAD = 15.0, 60.0  # A car with no ghost between these metres is alone.
_EARLY_SECONDS = 90.0  # Early rows are drawn more often, as the field is close together then.
_SPARE_ROWS = 150  # A new ghost has at least this much of its trace left.
# Half of the fields are slowed, which lets a novice pass. Changes of pace are in m/s².
_SLOWEST_PACE, _FASTEST_PACE, _SPEEDING_UP, _SLOWING_DOWN = 0.75, 1.1, 6.0, 3.0
# Real robots react to the car, so ghosts also do what was not recorded. The rates are for each second.
_SWERVE_RATE, _SWERVE_METRES, _SWERVE_SECONDS = 0.3, 0.6, 0.8
_BRAKE_RATE, _BRAKE_SECONDS, _BRAKING = 0.04, 0.7, 8.0

_CAR_LENGTH, _CAR_WIDTH = 4.6, 2.0
# Passing pays for each metre gained, and the costs are for each second. Lower costs give more contacts.
# At one and a half times these costs for each unit of pay, a racer follows the leader home.
_PASSING = 0.24
_CROWDING, _TOUCHING, _RUSHING = 4.0, 20.0, 2.2
_TOUCH_AHEAD, _TOUCH_ASIDE = 6.3, 2.8  # A touch starts to cost at these metres between centres.
_FORESIGHT_SECONDS = 0.5


class Haunting(NamedTuple):
    """The race that an episode's ghosts replay, and the seed of their draws."""

    race: RecordedRace
    seed: int
    from_grid: bool


@dataclass(slots=True)
class Ghost:
    """One robot of a recorded race, which is `gap` metres ahead of the car and has come to `row`."""

    trace: Trace
    row: float
    gap: float
    pace: float
    usual_pace: float
    shift: float = 0.0
    """The metres to the left of the robot's path, which move towards `aim`."""
    aim: float = 0.0
    braking_seconds: float = 0.0
    state: Telemetry = field(default_factory=Telemetry)


class Ghosts:
    """The ghosts around one car for one episode. Once the car is alone, another field appears ahead."""

    def __init__(self, haunting: Haunting, car: Telemetry) -> None:
        self._race, self._random = haunting.race, Random(haunting.seed)
        self._car, self._distance = car, car.distance
        self._ghosts: list[Ghost] = []
        self.touching = False
        if haunting.from_grid:
            self._add_field(0, self._race.last_place.progress, 1.0, 1.0)
        else:
            self._draw_field()

    @property
    def states(self) -> list[Telemetry]:
        return [ghost.state for ghost in self._ghosts]

    def step(self, seconds: float) -> float:
        """Moves the ghosts, and returns what the car has earned against them since the last step."""
        gained, self._distance = self._car.distance - self._distance, self._car.distance
        self.touching = False
        reward = sum([self._race_against(ghost, seconds, gained) for ghost in self._ghosts])
        self._ghosts = [
            ghost
            for ghost in self._ghosts
            if ghost.gap > -traffic.SIGHT_BEHIND and ghost.row < len(ghost.trace.left) - 1
        ]
        if not any(-_NEAR_BEHIND < ghost.gap < _NEAR_AHEAD for ghost in self._ghosts):
            self._ghosts = [ghost for ghost in self._ghosts if ghost.gap < 0]
            self._draw_field()
        return reward

    def _draw_field(self) -> None:
        """Adds a robot as it passed a place ahead of the car, and the robots that led it then."""
        random, (traces, length, _) = self._random, self._race
        gap = random.uniform(*_NEW_FIELD_GAPS)
        metres = [(self._car.from_start + gap) % length + lap * length for lap in range(LAPS)]
        passings = [(trace, bisect_left(trace.progress, metre)) for trace in traces for metre in metres]
        if passings := [(trace, row) for trace, row in passings if row < len(trace.left) - _SPARE_ROWS]:
            odds = [math.exp(-row * ROW_SECONDS / _EARLY_SECONDS) for _, row in passings]
            ((last, row),) = random.choices(passings, odds)
            # The field starts at about the car's speed, so that the car has time to see it.
            pace = min(max(self._car.speed_x - 2, 0) / max(last.along[row], 1), _FASTEST_PACE)
            usual_pace = min(random.uniform(_SLOWEST_PACE, 2 - _SLOWEST_PACE), 1.0)
            self._add_field(row, last.progress[row] - gap, pace, usual_pace, _NEW_FIELD_GAPS[0] - 1)

    def _add_field(self, row: int, progress: float, pace: float, usual_pace: float, least: float = 0) -> None:
        """Adds the robots that were at least these metres ahead of this `progress` at this row."""
        for trace in self._race.traces:
            if least < (gap := trace.progress[row] - progress) < 2 * traffic.SIGHT_AHEAD:
                ghost = Ghost(trace, row, gap, pace, usual_pace)
                self._move(ghost, 0, 0)
                self._ghosts.append(ghost)

    def _move(self, ghost: Ghost, seconds: float, gained: float) -> None:
        (progress, left, along, across), state, pace = ghost.trace, ghost.state, ghost.pace
        before = _between_rows(progress, ghost.row)
        ghost.row = row = min(ghost.row + pace * seconds / ROW_SECONDS, len(left) - 1)
        ghost.gap += _between_rows(progress, row) - before - gained
        swerve = (ghost.aim - ghost.shift) / max(_SWERVE_SECONDS, seconds)
        ghost.shift += swerve * seconds
        state.from_start = self._car.from_start + ghost.gap
        state.track_pos = (_between_rows(left, row) + ghost.shift) / self._car.half_width
        state.speed_x, state.speed_y = pace * along[round(row)], pace * across[round(row)] + swerve
        self._decide(ghost, seconds, along[round(row)])

    def _decide(self, ghost: Ghost, seconds: float, recorded_speed: float) -> None:
        """Sets the pace and the aim that a ghost has for its next step."""
        random, pace, step = self._random, ghost.pace, seconds / max(recorded_speed, 5)
        if random.random() < _SWERVE_RATE * seconds:
            ghost.aim = random.gauss(0, _SWERVE_METRES)
        if random.random() < _BRAKE_RATE * seconds:
            ghost.braking_seconds = _BRAKE_SECONDS
        if ghost.braking_seconds > 0:
            ghost.pace = max(pace - step * _BRAKING, 0)
            ghost.braking_seconds -= seconds
        else:
            ghost.pace = min(max(ghost.usual_pace, pace - step * _SLOWING_DOWN), pace + step * _SPEEDING_UP)

    def _race_against(self, ghost: Ghost, seconds: float, gained: float) -> float:
        """Moves a ghost, and returns what the car earns against it."""
        was = ghost.gap
        self._move(ghost, seconds, gained)
        gap, aside = ghost.gap, (ghost.state.track_pos - self._car.track_pos) * self._car.half_width
        if gap > 2 * traffic.SIGHT_BEHIND:
            return 0.0
        closing = (was - gap) / seconds
        if -2.5 * _CAR_LENGTH < gap < -_CAR_LENGTH and abs(aside) < _TOUCH_ASIDE and closing < 0:
            ghost.pace *= max(gained, 0.1) / max(gained + gap - was, 0.1)  # A robot brakes for the car ahead.
        self.touching |= abs(gap) < _CAR_LENGTH and abs(aside) < _CAR_WIDTH
        cost = _CROWDING * traffic.crowding(gap, aside)
        if abs(gap) < _TOUCH_AHEAD and abs(aside) < _TOUCH_ASIDE:
            overlap = (1 - (gap / _TOUCH_AHEAD) ** 2) * (1 - (aside / _TOUCH_ASIDE) ** 2)
            # The cost grows with the closing speed, or a quick blow would be the cheapest way through.
            cost += _TOUCHING * overlap * (1 + abs(closing) / 5)
        if gap > _CAR_LENGTH:
            cost += _RUSHING * self._rushing(ghost, aside, closing)
        return _PASSING * (was - gap) * (-20 < was < 40) - cost * seconds

    def _rushing(self, ghost: Ghost, aside: float, closing: float) -> float:
        """Returns by how many m/s the car is too fast to stop behind a ghost that is in its way."""
        car, room = self._car, ghost.gap - _CAR_LENGTH
        excess = closing - math.sqrt(2 * traffic.SPARE_BRAKING * max(room - 1, 0))
        if excess <= 0:
            return 0.0
        drift = ghost.state.speed_y - traffic.road_speeds(car)[1]
        foreseen = aside + drift * min(room / closing, _FORESIGHT_SECONDS)
        return excess * max(0, 1 - (foreseen / (_TOUCH_ASIDE + 0.3)) ** 2)


def _between_rows(column: Sequence[float], row: float) -> float:
    whole = int(row)
    return (
        column[whole] if whole == row else column[whole] + (row - whole) * (column[whole + 1] - column[whole])
    )
