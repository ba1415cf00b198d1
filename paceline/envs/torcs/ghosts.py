"""Ghosts, which replay the robots' races around a lone driver at a quarter of the cost of real robots.

A car that hits a real robot crashes, so PPO learns to follow before it finds out how to pass. A ghost can be
driven through at a price, which falls as the car moves aside.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from paceline.envs.torcs.engine import traffic
from paceline.envs.torcs.engine.backend import Telemetry

# A recording has the race's seconds, the metres to the left, the speeds along and across the road, and the
# metres of the centre line gained in a second.
COLUMNS = SECONDS, LEFT, ALONG, ACROSS, RATE = range(5)
STEP_SECONDS = 0.1
LAP_CHANCES = 0.65, 0.25, 0.1  # Most trouble comes on the first lap, while the field is close together.
SLOWEST_PACE, ACCELERATION = 0.92, 6.0
CAR_LENGTH, CAR_WIDTH = 4.6, 2.0
PASSING, CROWDING = 0.15, 0.4  # These are the `racing` reward's, for an action of five control steps.
TOUCH_AHEAD, TOUCH_ASIDE = 6.2, 2.7  # A touch starts to cost at these metres between centres.
RUSHING, SPARE_BRAKING, FORESIGHT_SECONDS = 0.15, 2.5, 0.5  # The cost is for each m/s, and braking in m/s².


@cache
def recording(folder: str, track: str) -> dict[str, np.ndarray]:
    with np.load(Path(folder) / f"{track}.npz") as stored:
        return dict(stored)


@dataclass
class Ghost:
    race: np.ndarray
    metre: float
    gap: float
    shift: float
    pace: float
    top_pace: float
    state: Telemetry
    touched: bool = False


class Ghosts:
    """The ghosts around one car for one episode. Once the car is alone, another field appears ahead."""

    def __init__(self, stored: dict, random: np.random.Generator, car: Telemetry, touch_cost: float) -> None:
        self._races, self._random, self._car, self._touch_cost = stored["races"], random, car, touch_cost
        self._length, self._half_width = float(stored["length"]), float(stored["half_width"])
        self.passes = self.touches = 0
        self._ghosts = self._field(random.uniform(8, 25), car.speed_x)

    def step(self, car: Telemetry) -> float:
        """Returns what the ghosts add to the reward, now that the car has come here."""
        gained, self._car = car.from_start - self._car.from_start, car
        reward = sum(self._race(ghost, gained) for ghost in self._ghosts)
        self._ghosts = [ghost for ghost in self._ghosts if ghost.gap > -traffic.SIGHT_BEHIND]
        if all(ghost.gap > traffic.SIGHT_AHEAD for ghost in self._ghosts):
            self._ghosts = self._field(self._random.uniform(40, 70), math.inf)
        return reward

    def sensors(self) -> list[float]:
        """Returns `rivals` and `lanes`."""
        scene = self._car, [ghost.state for ghost in self._ghosts], self._length, 2 * self._half_width
        return traffic.nearest_rivals(*scene) + traffic.lanes(*scene)

    def _field(self, gap: float, speed: float) -> list[Ghost]:
        """Returns a robot that is this far ahead at no more than this speed, and those that lead it."""
        random, robots = self._random, self._races[self._random.integers(len(self._races))]
        metre = int(
            (self._car.from_start + gap) % self._length + self._length * random.choice(3, p=LAP_CHANCES)
        )
        place = max(random.integers(len(robots), size=2))  # The back of the field has more cars in view.
        last = robots[np.argsort(robots[:, metre, SECONDS])[place], metre]
        top_pace = min(random.uniform(SLOWEST_PACE, 1.05), 1.0)
        pace = min(speed / max(float(last[ALONG]), 1), top_pace)
        ghosts = []
        for race in robots:
            lead = int(np.searchsorted(race[:, SECONDS], last[SECONDS])) - metre
            if 0 <= lead < 2 * traffic.SIGHT_AHEAD:
                shift = random.normal(0, 0.4)
                ghosts.append(Ghost(race, metre + lead, gap + lead, shift, pace, top_pace, Telemetry()))
                self._move(ghosts[-1], 0, 0)
        return ghosts

    def _move(self, ghost: Ghost, seconds: float, gained: float) -> None:
        state, race, room = ghost.state, ghost.race, self._half_width + CAR_WIDTH
        moved = seconds * ghost.pace * float(race[int(ghost.metre) % len(race), RATE])
        ghost.metre, ghost.gap = ghost.metre + moved, ghost.gap + moved - gained
        _, left, along, across, _ = race[int(ghost.metre) % len(race)].tolist()
        ghost.pace = min(ghost.pace + seconds * ACCELERATION / max(along, 5), ghost.top_pace)
        state.from_start = self._car.from_start + ghost.gap
        state.track_pos = min(max(left + ghost.shift, -room), room) / self._half_width
        state.speed_x, state.speed_y = ghost.pace * along, ghost.pace * across

    def _race(self, ghost: Ghost, gained: float) -> float:
        """Moves a ghost, and returns what the car earns against it."""
        was = ghost.gap
        self._move(ghost, STEP_SECONDS, gained)
        gap, aside = ghost.gap, (ghost.state.track_pos - self._car.track_pos) * self._half_width
        if abs(gap) > 2 * traffic.SIGHT_BEHIND:
            return 0.0
        self.passes += (gap < 0) - (was < 0)
        if -2.5 * CAR_LENGTH < gap < -CAR_LENGTH and abs(aside) < TOUCH_ASIDE and gap > was:
            ghost.pace *= max(gained, 0.1) / max(gained + gap - was, 0.1)  # A robot brakes for the car ahead.
        if abs(gap) < CAR_LENGTH and abs(aside) < CAR_WIDTH and not ghost.touched:
            ghost.touched, self.touches = True, self.touches + 1
        overlap = max(0, 1 - (gap / TOUCH_AHEAD) ** 2) * max(0, 1 - (aside / TOUCH_ASIDE) ** 2)
        # The cost grows with the closing speed, or a quick blow would be the cheapest way through.
        cost = self._touch_cost * overlap * (1 + 2 * abs(was - gap)) + CROWDING * traffic.crowding(gap, aside)
        if gap > CAR_LENGTH:
            cost += self._rushing(ghost, aside, (was - gap) / STEP_SECONDS)
        return PASSING * (was - gap) * (-20 < was < 40) - cost

    def _rushing(self, ghost: Ghost, aside: float, closing: float) -> float:
        """Returns the cost of nearing a ghost too fast to stop, which a brake or a swerve lowers at once."""
        car, room = self._car, ghost.gap - CAR_LENGTH
        excess = closing - math.sqrt(2 * SPARE_BRAKING * max(room - 1, 0))
        if excess <= 0:
            return 0.0
        drift = ghost.state.speed_y - car.speed_y + car.speed_x * car.angle
        foreseen = aside + drift * min(room / closing, FORESIGHT_SECONDS)
        return RUSHING * excess * max(0, 1 - (foreseen / (TOUCH_ASIDE + 0.3)) ** 2)
