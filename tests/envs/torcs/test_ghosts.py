"""The ghosts among which the racer practises."""

from functools import partial

import numpy as np
import pytest

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.recorder import RecordedRace, Trace
from paceline.envs.torcs.engine.track import GridPlace
from paceline.envs.torcs.episode.ghosts import Ghosts, Haunting
from paceline.envs.torcs.practice import ALONE_CHANCE
from tests.envs.torcs.drivers import follow_road, play

ROWS = 1500
STEADY = Trace([2.0 * row for row in range(ROWS)], [0.0] * ROWS, [20.0] * ROWS, [0.0] * ROWS)
RACE = RecordedRace([STEADY], length=1000, last_place=GridPlace(-30, 0, 0))
"""One robot keeps to the middle at 20 m/s."""


def drive(car, ghosts, steps):
    """Yields each step's reward, for a car that keeps its speed."""
    for _ in range(steps):
        car.distance += car.speed_x / 10
        car.from_start = (car.from_start + car.speed_x / 10) % RACE.length
        yield ghosts.step(0.1)


@pytest.fixture
def no_surprises(monkeypatch):
    monkeypatch.setattr("paceline.envs.torcs.episode.ghosts._SWERVE_RATE", 0)
    monkeypatch.setattr("paceline.envs.torcs.episode.ghosts._BRAKE_RATE", 0)


def behind_a_ghost(speed, track_pos=0.0):
    car = Telemetry(track_pos=track_pos, speed_x=speed, from_start=970)
    return car, Ghosts(Haunting(RACE, seed=0, from_grid=True), car)


@pytest.mark.parametrize(("track_pos", "touches"), [(0, True), (0.8, False), (-0.8, False)])
def test_going_around_a_ghost_pays_and_going_through_it_costs(no_surprises, track_pos, touches):
    car, ghosts = behind_a_ghost(30, track_pos)
    rewards, touching = zip(*((reward, ghosts.touching) for reward in drive(car, ghosts, 44)), strict=True)
    assert any(touching) == touches
    assert sum(rewards) < -20 if touches else sum(rewards) == pytest.approx(0.24 * 44, abs=0.2)


def test_following_a_ghost_earns_nothing_and_keeps_the_gap_across_the_line(no_surprises):
    car, ghosts = behind_a_ghost(20)
    assert sum(drive(car, ghosts, 100)) == pytest.approx(0, abs=1e-6)
    (ghost,) = ghosts.states
    assert (ghost.from_start, ghost.speed_x) == pytest.approx((200, 20))


def test_a_ghost_swerves_and_brakes_and_moves_as_its_speeds_say():
    car, ghosts = behind_a_ghost(19.8)
    rows = [(g.track_pos * 6, g.speed_x, g.speed_y) for _ in drive(car, ghosts, 500) for g in ghosts.states]
    left, along, across = np.array(rows).T
    assert 0.2 < left.std() < 1 and along.min() < 16 and np.median(along) == 20
    assert np.diff(left) == pytest.approx(across[1:] / 10)


@pytest.mark.parametrize(("speed", "track_pos"), [(30, 0.8), (10, 0)])
def test_another_field_appears_once_the_car_is_alone(speed, track_pos):
    car, ghosts = behind_a_ghost(speed, track_pos)
    for _ in drive(car, ghosts, 600):
        assert any(-15 < ghost.from_start - car.from_start < 60 for ghost in ghosts.states)


def test_on_the_grid_ghosts_look_like_the_robots_that_they_replay(make):
    task = {"track": "e-track-5", "sensors": ["distFromStart", "trackPos", "rivals"], "start": "standing"}
    real, haunted = make(opponents=5, **task).reset(seed=0)[0], make(ghosts=1, **task)
    starts = np.array([haunted.reset(seed=seed)[0] for seed in range(60)])
    with_ghosts = starts[starts[:, 2:].any(axis=1)]
    assert len(with_ghosts) / len(starts) == pytest.approx(1 - ALONE_CHANCE, abs=0.15)
    assert with_ghosts.mean(0) == pytest.approx(real, abs=0.12)


def test_a_car_that_drives_through_a_ghost_counts_a_contact_but_takes_no_damage(make):
    sensors = ["angle", "trackPos", "speedX", "speedY", "speedZ", "rpm", "lastSteer", "track", "lanes"]
    env = make(track="e-track-5", sensors=sensors, ghosts=1, time_limit=30)
    fast = partial(follow_road, top_kmh=220)
    ends = [play(env, fast, seed=seed)[-1][4] for seed in range(6)]
    assert any(end["contacts"] and not end["damage"] for end in ends)
