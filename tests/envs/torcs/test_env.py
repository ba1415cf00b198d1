import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.sensors import SENSORS
from paceline.envs.torcs.episode.controls import CONTROLS, DISCRETE_ACTIONS
from tests.envs.torcs.drivers import follow_road, play


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    "keywords",
    [{"control": control} for control in CONTROLS]
    + [
        {"preset": "gym_torcs"},
        {"sensors": list(SENSORS), "start": "rolling", "track": ["aalborg", "forza"]},
    ],
    ids=str,
)
def test_check_env_passes(make, keywords):
    check_env(make(**keywords).unwrapped, skip_render_check=True)


def test_every_stock_track_drives(install, make):
    assert len(install.tracks()) >= 38
    for track in install.tracks():
        with make(track=track, start="standing", time_limit=12) as env:
            info = play(env)[-1][4]
        assert info["end"] == "time_limit" and info["distance"] > 80, track


def test_every_stock_car_drives(install, make):
    distances = set()
    for car in install.cars():
        with make(car=car, start="standing", time_limit=12) as env:
            info = play(env)[-1][4]
        assert info["end"] == "time_limit" and info["distance"] > 80, car
        distances.add(info["distance"])
    assert len(distances) == len(install.cars()) >= 17


def test_a_seed_and_actions_repeat_exactly_whatever_came_before(make):
    def trace(env, seed):
        return [(step[0].tobytes(), *step[1:]) for step in play(env, steps=150, seed=seed)]

    keywords = {"track": ["g-track-1", "dirt-3", "michigan"], "start": "rolling"}
    fresh, used = make(**keywords), make(**keywords)
    others = [trace(used, seed) for seed in range(1, 8)]
    expected = trace(fresh, 0)
    assert trace(used, 0) == expected
    assert expected not in others


def test_laps_are_timed_and_end_the_episode(make):
    steps = play(make(start="standing", laps=2))
    *_, terminated, truncated, info = steps[-1]
    first, second = info["lap_times"]
    assert (terminated, truncated, info["end"]) == (False, True, "laps")
    assert first > second
    assert first + second == pytest.approx(len(steps) * 0.1, abs=0.1)
    assert info["distance"] == pytest.approx(25 + 2 * 2057.6, abs=1)  # The grid is 25 m back.
    assert sum(step[1] for step in steps) == pytest.approx(info["distance"] / 10)
    assert info["episode_stats"] == {
        "distance": info["distance"],
        "damage": 0.0,
        "laps": 2.0,
        "best_lap_time": second,
    }
    assert not any("episode_stats" in step[4] for step in steps[:-1])
    driven = np.hypot(*np.diff([step[4]["position"] for step in steps], axis=0).T).sum()
    assert driven == pytest.approx(sum(step[4]["speed"] for step in steps) * 0.1, rel=0.01)


def test_after_a_random_start_only_a_whole_lap_is_timed(make):
    flying_lap = play(make(start="standing", laps=2))[-1][4]["lap_times"][1]
    info = play(make(start="random", laps=1))[-1][4]
    assert info["lap_times"] == pytest.approx([flying_lap], abs=0.5)


def test_leaving_the_track_terminates(make):
    observation, _, terminated, truncated, info = play(make(), lambda _: [0.5, 0.5])[-1]
    assert (terminated, truncated, info["end"]) == (True, False, "off_track")
    assert observation[1] > 1  # Positive steering and positive trackPos are both to the left.
    assert (observation[7:] < 0).all()
    assert info["episode_stats"].keys() == {"distance", "damage", "laps"}


def test_standing_still_terminates_after_five_seconds(make):
    steps = play(make(), lambda _: [0, -1])
    assert (len(steps), steps[-1][2], steps[-1][4]["end"]) == (50, True, "stuck")


def test_action_repeat_equals_repeating_the_action(make):
    fives = play(make(action_repeat=5, start="standing"), lambda _: [0.2, 0.7], steps=20)
    ones = play(make(action_repeat=1, start="standing"), lambda _: [0.2, 0.7], steps=100)
    np.testing.assert_array_equal(fives[-1][0], ones[-1][0])
    assert fives[-1][1] == pytest.approx(sum(step[1] for step in ones[-5:]))


def test_starts_and_tracks_are_drawn_from_the_seed(make):
    def starts(**keywords):
        env = make(sensors=["distFromStart", "speedX"], **keywords)
        return np.array([env.reset(seed=seed)[0] for seed in range(20)]) * [5000, 200]

    grid = starts(start="standing", track=["g-track-1", "e-track-2"])
    assert sorted(set(grid[:, 0].round(-2))) == [2000, 5400]
    scattered, rolling = starts(start="random"), starts(start="rolling")
    assert np.ptp(scattered[:, 0]) > 1500 and abs(scattered[:, 1]).max() < 1
    assert rolling[:, 1].max() > 100


def test_the_automatic_gearbox_goes_up_through_the_gears_and_back_down(make):
    env = make(track="b-speedway", start="standing", sensors=["angle", "trackPos", "speedX", "gear"])
    observation, gears, fastest = env.reset()[0], [], 0
    for pedal in [0.7] * 30 + [1.0] * 270 + [-0.3] * 100:
        observation = env.step([4 * observation[0] - 0.3 * observation[1], pedal])[0]
        gears.append(round(observation[3] * 6))
        fastest = max(fastest, observation[2] * 200)
    changes = [gear for gear, before in zip(gears, [0, *gears], strict=False) if gear != before]
    assert changes == [1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1]
    assert fastest > 250


def test_each_control_reaches_the_car(make):
    def after(control, action):
        env = make(control=control, track="b-speedway", start="standing", sensors=["speedX", "gear", "angle"])
        kmh, gear, angle = play(env, lambda _: action, steps=40)[-1][0] * [200, 6, 1]
        return kmh, round(gear), angle

    assert after("pedals", [0, 0.5, 0]) == after("pedal", [0, 0.5])
    assert after("pedals", [0, 0.5, 1])[0] < 5
    assert after("pedal", [0, 9]) == after("pedal", [0, 1])
    assert after("gears", [0, 1, 0, 2.8])[1] == 3
    assert after("gears", [0, 1, 0, 7])[1] == 6
    assert after("discrete", DISCRETE_ACTIONS.index((0.15, 0.2))) == after("pedal", [0.15, 0.2])
    cruising = play(make(control="steer", start="standing", laps=1), lambda o: follow_road(o)[:1])[-1]
    assert cruising[4]["end"] == "laps"


def test_less_fuel_makes_a_quicker_car(make):
    def sprint(**keywords):
        env = make(track="b-speedway", start="standing", sensors=["fuel"], time_limit=8, **keywords)
        observation, *_, info = play(env, lambda _: [0, 0.6])[-1]
        return observation[0] * 100, info["distance"]

    (full, slower), (light, faster) = sprint(), sprint(fuel=8)
    assert 93 < full < 94 and 7 < light < 8
    assert faster > slower * 1.02


def test_the_papers_rewards(make):
    def last(reward):
        env = make(reward=reward, action_repeat=1, start="standing")
        observation, earned, *_ = play(env, lambda _: [0, 0.5], steps=150)[-1]
        return earned / 0.002, observation[0], observation[1], observation[2] * 200 / 3.6

    earned, angle, track_pos, speed = last("centered")
    assert track_pos < -0.05 and abs(angle) > 0.05
    assert earned == pytest.approx(
        speed * (math.cos(angle) - abs(math.sin(angle)) - abs(track_pos)), abs=1e-4
    )
    assert last("survival")[0] == pytest.approx(speed + 3, abs=1e-4)


def test_the_gym_torcs_preset(make):
    env = make(preset="gym_torcs", track="b-speedway")
    steps = play(env, lambda _: [0.0], steps=700)
    observation, reward, *_, info = steps[-1]
    assert observation.shape == (5 + 3 + 36 + 1 + 19 + 4,)
    assert observation[5] == pytest.approx(info["speed"] * 3.6 / 50, rel=1e-3)
    assert reward == pytest.approx(50, abs=3)
    assert observation[44] > 1000 and (observation[8:44] == 1).all()

    _, reward, terminated, *_ = play(env, lambda _: [0.1])[-1]
    assert (reward, terminated) == (-1, True)
    assert play(env, lambda _: [1.0])[-1][4]["end"] in ("backwards", "stuck")
    parked = play(make(preset="gym_torcs", control="pedal"), lambda _: [0, -1])
    assert (len(parked), parked[-1][4]["end"]) == (501, "stuck")


@pytest.mark.parametrize(
    ("control", "action"),
    [
        ("pedal", [0]),
        ("pedal", np.array([np.nan, 0])),
        ("pedal", "left"),
        ("discrete", 21),
        ("discrete", 0.5),
    ],
)
def test_a_bad_action_is_refused_and_the_episode_goes_on(make, control, action):
    env = make(control=control)
    env.reset()
    with pytest.raises(UsageError, match="not an action"):
        env.step(action)
    assert env.step(env.action_space.sample())[2:4] == (False, False)
