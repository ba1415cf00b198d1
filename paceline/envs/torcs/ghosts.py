"""Ghosts, which replay the robots' races around a lone driver at a quarter of the cost of real robots.

A car that hits a real robot crashes, so PPO learns to follow before it finds out how to pass. A ghost can be
driven through at a price, which falls as the car moves aside.
"""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine import traffic
from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, EpisodeStart, Telemetry
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.engine.recorder import LAPS, ROBOTS, RaceRecorder
from paceline.envs.torcs.env import TorcsEnv
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.process.handle import SimulatorProcess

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
CRASH_COST = 35.0  # Without this, leaving the road would be cheaper than driving through a ghost.
EDGE_COST, EDGE_SECONDS = 5.0, 0.4


class Race(NamedTuple):
    """A recorded race. For each robot, `robots` has a row of `COLUMNS` for each metre."""

    robots: np.ndarray
    length: float
    half_width: float


@cache
def recorded_race(track: str, car: str, number: int) -> Race:
    """Races the robots, which takes some seconds. `number` chooses their order on the grid."""
    install, order = find_install(), np.random.default_rng(number).permutation(ROBOTS)
    with closing(SimulatorProcess(install, RaceRecorder, install, car, timeout=600)) as process:
        start = EpisodeStart(track, order=tuple(order.tolist()))
        length, half_width, samples = process.call(RaceRecorder.record, start)
    robots = []
    for progress, *columns in (np.array(own).T for own in samples):
        columns.append(1 / np.gradient(columns[SECONDS], progress))
        robots.append([np.interp(np.arange(LAPS * length), progress, column) for column in columns])
    return Race(np.array(robots, np.float32).swapaxes(1, 2), length, half_width)


class AmongGhosts(gym.Wrapper):
    """A training wrapper that shows ghosts in `rivals` and `lanes`, and adds their rewards.

    Each episode replays one of a track's `races`. `env.curriculum` can move `touch_cost`.
    """

    def __init__(self, env: gym.Env, races: int = 12, touch_cost: float = 1.0) -> None:
        super().__init__(env)
        if not (isinstance(torcs := env.unwrapped, TorcsEnv) and _suits_ghosts(torcs)):
            raise UsageError(
                "AmongGhosts needs TORCS with sensors that end in rivals and lanes. "
                "Give those, and leave out camera, opponents and action_repeat."
            )
        self._torcs, self._races, self.touch_cost = torcs, races, touch_cost

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        torcs, random = self._torcs, self.np_random
        race = recorded_race(torcs.start.track, torcs.settings.car, int(random.integers(self._races)))
        self._ghosts = Ghosts(race, random, torcs.process.call(EpisodeRules.telemetry), self.touch_cost)
        return self._ghosts.shown_in(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, paid, crashed, truncated, info = self.env.step(action)
        ghosts, reward = self._ghosts, float(paid) - CRASH_COST * crashed
        if info.get("end") != "fault":  # A simulator that has failed cannot say where the car is.
            reward += ghosts.step(self._torcs.process.call(EpisodeRules.telemetry))
        info |= {"ghosts_passed": ghosts.passes, "ghosts_touched": ghosts.touches}
        return ghosts.shown_in(observation), reward, crashed, truncated, info


def _suits_ghosts(torcs: TorcsEnv) -> bool:
    settings = torcs.settings
    is_usual = settings.action_repeat * CONTROL_PERIOD == STEP_SECONDS and not settings.camera
    return settings.sensors[-2:] == ("rivals", "lanes") and is_usual and not settings.opponents


@dataclass
class Ghost:
    """One robot of a recorded race, which is `gap` metres ahead of the car."""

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

    def __init__(self, race: Race, random: np.random.Generator, car: Telemetry, touch_cost: float) -> None:
        self._robots, self._length, self._half_width = race
        self._random, self._car, self._touch_cost = random, car, touch_cost
        self.passes = self.touches = 0
        self._ghosts = self._field(random.uniform(8, 25), car.speed_x)

    def step(self, car: Telemetry) -> float:
        """Returns what the ghosts and the road's edge add to the reward, now that the car has come here."""
        gained, self._car = math.remainder(car.from_start - self._car.from_start, self._length), car
        reward = sum(self._race(ghost, gained) for ghost in self._ghosts)
        self._ghosts = [ghost for ghost in self._ghosts if ghost.gap > -traffic.SIGHT_BEHIND]
        if all(ghost.gap > traffic.SIGHT_AHEAD for ghost in self._ghosts):
            self._ghosts = self._field(self._random.uniform(40, 70), math.inf)
        foreseen = car.track_pos + traffic.road_speeds(car)[1] * EDGE_SECONDS / self._half_width
        return reward - EDGE_COST * min(max(abs(foreseen) - 0.95, 0), 0.5)

    def shown_in(self, observation: np.ndarray) -> np.ndarray:
        """Writes `rivals` and `lanes` into the end of an observation."""
        scene = self._car, [ghost.state for ghost in self._ghosts], self._length, 2 * self._half_width
        readings = traffic.nearest_rivals(*scene) + traffic.lanes(*scene)
        observation[-len(readings) :] = readings
        return observation

    def _field(self, gap: float, speed: float) -> list[Ghost]:
        """Returns a robot that is this far ahead at no more than this speed, and those that lead it."""
        random, robots = self._random, self._robots
        lap = random.choice(LAPS, p=LAP_CHANCES)
        metre = int((self._car.from_start + gap) % self._length + lap * self._length)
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
