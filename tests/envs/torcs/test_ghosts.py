"""The ghosts among which the racer practises."""

import gymnasium as gym
import numpy as np
import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.ghosts import AmongGhosts, Ghosts, Race


def drive_past_one_ghost(track_pos):
    """Returns the ghosts and their reward, after a pass at 30 m/s. The robot kept to the middle at 20 m/s."""
    race = np.array([(metre / 20, 0, 20, 0, 20) for metre in range(3000)])
    stored = Race(race[None], length=1000, half_width=6)
    cars = (Telemetry(track_pos=track_pos, speed_x=30, from_start=3 * step) for step in range(200))
    ghosts, reward = Ghosts(stored, np.random.default_rng(0), next(cars), touch_cost=1), 0
    while not ghosts.passes:
        reward += ghosts.step(next(cars))
    return ghosts, reward


@pytest.mark.parametrize(("track_pos", "touches"), [(0, 1), (0.8, 0), (-0.8, 0)])
def test_going_around_a_ghost_pays_and_going_through_it_costs(track_pos, touches):
    ghosts, reward = drive_past_one_ghost(track_pos)
    assert ghosts.touches == touches
    assert (reward < 0) == bool(touches)


def test_ghosts_need_the_sensors_that_show_them():
    with gym.make("paceline/Torcs-v0") as env, pytest.raises(UsageError, match="rivals and lanes"):
        AmongGhosts(env)
