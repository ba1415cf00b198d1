"""Opponents, clean laps, the view of the road, and several learning cars."""

import math
import warnings

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.geometry import RoadPiece, TrackGeometry
from paceline.envs.torcs.engine.road import Ground, RoadProfile
from paceline.envs.torcs.engine.traffic import lanes, nearest_rivals, sector_distances
from paceline.envs.torcs.episode.rewards import racing, recovering, sparing
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.episode.stint import Stint
from paceline.envs.torcs.parallel import parallel_env
from paceline.envs.torcs.process.handle import SimulatorProcess
from paceline.envs.torcs.robots import race
from tests.envs.torcs.drivers import TRACK_POS, follow_road, play
from tests.envs.torcs.probes import RobotRace

USUAL = list(TorcsSettings().sensors)


@pytest.mark.parametrize(
    ("track", "robots"),
    [("g-track-1", ["bt"]), ("g-track-2", ["berniw", "bt", "inferno", "lliaw", "olethros", "tita"])],
)
def test_robots_alone_race_as_they_do_in_torcs_itself(install, closing, probes_importable, track, robots):
    field = [install.robot(name, "car1-trb1") for name in robots]
    ours = closing(SimulatorProcess(install, RobotRace, install, field)).call(RobotRace.run, track)
    # The robots' brakes and traction control amplify rounding, so the races are not the same to the bit.
    assert ours == pytest.approx(race(install, field, track), abs=0.03 if len(field) == 1 else 0.2)


def test_the_car_starts_last_sees_the_field_and_repeats_by_its_seed(make):
    env = make(opponents=3, start="standing", time_limit=6, sensors=[*USUAL, "racePos", "opponents"])
    first, info = env.reset(seed=0)
    assert first[26] == info["place"] == 4
    seen = np.flatnonzero(first[27:] < 1)
    assert 2 <= len(seen) <= 3 and all(9 <= sector < 27 for sector in seen)
    ends = [play(env, seed=seed)[-1][0].tolist() for seed in (0, 1, 2, 0)]
    assert ends[0] == ends[3] and len(set(map(tuple, ends))) > 1


def test_a_car_that_rams_another_is_damaged_and_passing_changes_the_places(install, closing):
    def race_past(cars):
        """The last car keeps to its lane, and the others stand still. The third has the first's lane."""
        env = closing(
            parallel_env(cars=cars, start="standing", sensors=["angle", "trackPos"], time_limit=4.9)
        )
        observations, infos = env.reset(seed=0)
        last = next(car for car in infos if infos[car]["place"] == cars)
        lane, sides = observations[last][1], None
        while last in env.agents:
            angle, place = observations[last]
            actions = {car: [0, -1] for car in env.agents} | {last: [3 * angle + lane - place, 0.5]}
            observations, _, _, _, sides = env.step(actions)
        return sides[last]

    rammed, passed = race_past(3), race_past(2)
    assert rammed["contacts"] >= 1 and rammed["damage"] > 0
    assert (passed["contacts"], passed["damage"], passed["place"]) == (0, 0, 1)


def test_a_car_that_draws_near_costs_both_cars_the_same(install, closing):
    sensors = ["angle", "trackPos", "distFromStart"]
    env = closing(parallel_env(cars=3, start="standing", reward="racing", sensors=sensors, action_repeat=1))
    observations, infos = env.reset(seed=0)
    first, _, last = sorted(infos, key=lambda car: infos[car]["place"])
    gap = math.inf
    while gap > 6:
        before = infos[last]["distance"]
        actions = {car: [0, -1] for car in infos} | {last: [3 * observations[last][0], 0.3]}
        observations, rewards, _, _, infos = env.step(actions)
        _, aside, gap = (observations[first] - observations[last]) * [1, 7.5, 5000]
    gained, crowded = (
        0.1 * (infos[last]["distance"] - before),
        math.exp(-((gap / 6.5) ** 2) - (aside / 2.3) ** 2),
    )
    # The last car gains on both of the others, and each metre of that is worth 1.5 metres of progress.
    assert rewards[first] == pytest.approx(-1.5 * gained - 0.08 * crowded, abs=1e-3)
    assert rewards[last] == pytest.approx(4 * gained - 0.08 * crowded, abs=2e-3)


def test_the_sectors_run_clockwise_from_behind():
    cars = [Telemetry(x=x, y=y) for x, y in [(0.1, 30), (0.1, 50), (-20, 0.1), (9, -0.1), (-0.1, -300)]]
    seen = sector_distances(Telemetry(), math.pi / 2, cars)
    assert {i: round(d) for i, d in enumerate(seen) if d < 200} == {18: 30, 9: 20, 27: 9}


def test_rivals_are_found_across_the_line_and_an_empty_road_reads_zeros():
    own, ahead = Telemetry(from_start=990, speed_x=30), Telemetry(from_start=10, speed_x=20)
    near = math.sqrt(1 - 20 / 80)
    assert nearest_rivals(own, [ahead], 1000) == pytest.approx([near / 2, 0, 2 * near, -2 * near] + [0] * 21)
    assert nearest_rivals(own, [Telemetry(from_start=500)], 1000) == [0] * 25


def test_lanes_show_a_car_that_blocks_one_and_a_car_that_takes_one():
    own = Telemetry(from_start=990, speed_x=30, half_width=5)
    # It takes exactly 2.5 m/s² to lose 10 m/s in the 20 m before this car, which is 3 m to the left.
    ahead = Telemetry(from_start=15, track_pos=0.6, speed_x=20)
    beside = Telemetry(from_start=990, track_pos=-0.6, speed_x=30)
    reach = np.exp(-(((np.arange(-4.5, 5, 1.5) - 3) / 2) ** 2))
    seen = lanes(own, [ahead, beside], 1000)
    assert seen == pytest.approx([*1.5 * reach, *2 * reach[::-1]], abs=1e-3)
    assert seen == lanes(own, [beside, ahead], 1000)
    assert lanes(own, [Telemetry(from_start=500)], 1000) == [0] * 14


def test_lanes_foresee_a_car_that_moves_across():
    crossing = Telemetry(from_start=25, speed_x=20, speed_y=-3 / 0.7)
    assert np.argmax(lanes(Telemetry(speed_x=30), [crossing], 1000)) == 1


def test_the_road_sensor_on_a_flat_circle():
    circle = TrackGeometry([RoadPiece(0, 0, 0, 120 * math.tau, 1 / 120)], 15)
    values = RoadProfile(circle, lambda _: Ground(3, 0.05, 1.4)).read(700, 2 * math.sqrt(9.81 * 1.4 * 120))
    assert values == pytest.approx([0.5] * 14 + [0] * 9 + [0, 0.4, 1] * 3 + [2] * 3 + [1], abs=1e-4)


@pytest.mark.parametrize(
    ("state", "hit", "reward"),
    [
        ({"track_pos": 0.8, "overspeed": -5}, False, 0.1),
        ({"track_pos": -0.9}, False, 0.1 - 0.125),
        ({"track_pos": 1.01}, False, 0.1 - 15),
        ({"overspeed": 3, "off_line": 2}, False, 0.1 - 0.075 - 0.016),
        ({"speed_y": -5, "crowding": 0.5}, False, 0.1 - 0.06 - 0.04),
        ({"speed_y": 3}, False, 0.1),
        ({"touching": True, "metres_passed": 0.2}, True, 0.13 - 3.5),
    ],
)
def test_the_terms_of_the_racing_reward(state, hit, reward):
    assert racing(Telemetry(**state), 1.0, hit, 0.0) == pytest.approx(reward)


@pytest.mark.parametrize(
    ("state", "reward"),
    [
        ({"track_pos": -0.9}, 0.1 - 0.125),
        ({"track_pos": 1.1}, 0.1 - 0.375 - 0.15),
        ({"track_pos": 2}, 0.1 - 0.5 - 0.4),
        ({"track_pos": 0.8, "speed_x": 45, "angle": -0.1}, 0.1 - 0.15),
        ({"track_pos": 0.8, "speed_x": 45, "angle": 0.1}, 0.1),
    ],
)
def test_the_recovering_reward_charges_for_the_verge_and_for_heading_to_it(state, reward):
    assert recovering(Telemetry(**state), 1.0, False, 0.0) == pytest.approx(reward)


@pytest.mark.parametrize(
    ("overspeed", "hit", "reward"),
    [(1, False, 0.1 - 0.025), (7.5, False, 0.1 - 0.1875 - 0.6), (-5, True, 0.1 - 10)],
)
def test_the_sparing_reward_charges_more_for_speeding_and_damage(overspeed, hit, reward):
    assert sparing(Telemetry(overspeed=overspeed), 1.0, hit, 0.0) == pytest.approx(reward)


def test_a_car_may_run_off_the_road_by_the_given_metres(make):
    env = make(run_off=2, reward="recovering", start="standing", action_repeat=1)
    *_, before, last = steps = play(env, lambda _: [0.1, 0.3])
    half_width = 7.5
    assert before[0][TRACK_POS] <= 1 + 2 / half_width < last[0][TRACK_POS]
    assert last[4]["end"] == "off_track" and last[1] == pytest.approx(before[1] - 50, abs=0.1)
    assert sum(step[0][TRACK_POS] > 1 for step in steps) > 5


@pytest.mark.parametrize(("sensor", "opponents", "costs"), [("line", 0, 1), ("road", 0, 0), ("line", 1, 0)])
def test_leaving_the_line_costs_only_a_lone_car_that_sees_it(make, sensor, opponents, costs):
    env = make(reward="racing", start="standing", sensors=[sensor], opponents=opponents)
    metres_off = abs(3 * env.reset(seed=0)[0][0])
    assert sensor != "line" or metres_off > 1
    assert env.step([0, -1])[1] == pytest.approx(-5 * 0.008 * metres_off * costs, abs=2e-3)


def test_only_laps_without_damage_are_clean():
    class Car:
        state = Telemetry(damage=5)

        def command(self, *_):
            pass

        def automatic_gear(self):
            return 1

    stint, state = Stint(TorcsSettings(sensors=("damage",), laps=None), Car(), 1), Car.state
    # The damage at the second moment comes before the first crossing of the line, where timing begins.
    for lap_time, laps, damage in [
        (1, 0, 5),
        (2, 0, 9),
        (0, 0, 9),
        (9, 0, 9),
        (0, 1, 9),
        (9, 1, 10),
        (0, 2, 10),
        (9, 2, 10),
        (0, 3, 10),
    ]:
        stint.command()
        state.lap_time, state.laps, state.damage, state.last_lap_time = lap_time, laps, damage, 40 + laps
        stint.judge()
    assert stint.report(None)[4][4:6] == ((41, 42, 43), (41, 43))


@pytest.mark.parametrize("control", ["pedal", "pedals"])
def test_a_coach_laps_through_the_ordinary_actions(make, control):
    env = make(coach="bt", control=control, start="standing", laps=1)
    (lap,) = play(env, lambda _: env.unwrapped.coach_action())[-1][4]["lap_times"]
    assert lap < 55


def test_a_coach_drives_the_same_whatever_new_memory_holds(make, monkeypatch):
    def drive():
        env = make(coach="bt", opponents=3, start="standing")
        return play(env, lambda _: env.unwrapped.coach_action(), steps=20)[-1][4]

    expected = drive()
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.perturb=128:glibc.malloc.tcache_count=0")
    assert drive() == expected


def test_opponents_race_over_scr(serve, make):
    env = make(
        backend="scr", port=serve("--opponents", "2").port, time_limit=3, sensors=[*USUAL, "opponents"]
    )
    observation, _, _, _, info = play(env, follow_road)[-1]
    assert info["place"] == 3 and observation[26:].min() < 0.5


def test_several_cars_pass_pettingzoos_tests(install, closing):
    with warnings.catch_warnings(action="error", category=UserWarning):
        parallel_api_test(closing(parallel_env(cars=3, opponents=1)), num_cycles=300)
        parallel_seed_test(lambda: closing(parallel_env(cars=2, start="rolling")), num_cycles=100)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"opponents": 20}, "from 0 to 19"),
        ({"opponents": 1.5}, "whole number"),
        ({"opponents": 1, "backend": "scr"}, "serve --opponents 1"),
        ({"coach": "senna"}, "Choose from: berniw, bt"),
        ({"ghosts": 1}, "No sensor would see the ghosts"),
        ({"ghosts": 1, "opponents": 1, "sensors": "lanes"}, "take the place of opponents"),
        ({"ghosts": True}, "ghosts must be a positive whole number"),
        ({"run_off": -1}, "run_off must be a positive number"),
        ({"mirror": True, "camera": True}, "cannot reflect"),
        ({"mirror": True, "backend": "scr"}, "does not support mirror"),
    ],
)
def test_bad_entries_are_refused(make, keywords, words):
    with pytest.raises(UsageError, match=words):
        make(**keywords)
