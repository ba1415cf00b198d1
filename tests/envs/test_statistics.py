import numpy as np

from paceline.envs.statistics import MAX_STATISTICS, statistics_in


def test_only_single_finite_numbers_are_taken():
    info = {"a": 1, "b": np.float32(2), "c": np.array([3]), "ok": np.True_, "cost": {"fuel": 4}, 7: 5}
    info |= {"text": "6", "row": np.ones(2), "laps": (41.0,), "nan": np.nan, "none": None, "thing": object()}
    assert statistics_in(info) == ({"a": 1, "b": 2, "c": 3, "ok": 1, "cost.fuel": 4, "7": 5}, [])


def test_episode_stats_keep_their_names_and_come_first():
    info = dict.fromkeys(range(500), 0) | {"a": 1, "episode_stats": {"a": 2, "row": [1, 2]}}
    numbers, refused = statistics_in(info)
    assert (numbers["a"], len(numbers), refused) == (2, MAX_STATISTICS, ["row"])
