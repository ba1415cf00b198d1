import pytest

from paceline.core.errors import UsageError
from paceline.core.schedules import value_at
from paceline.platform.config.validation import parse_config


def test_straight_lines_join_the_pairs_and_the_ends_hold():
    schedule = [[100, 1.0], [200, 3.0], [600, 1.0]]
    assert [value_at(schedule, step) for step in (0, 100, 150, 200, 300, 9999)] == [1, 1, 2, 3, 2.5, 1]
    assert value_at(0.25, 50) == value_at([[7, 0.25]], 50) == 0.25


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([], "pairs of step and value"),
        ([1e-3, 1e-4], "pairs of step and value"),
        ([[10, 1], [10, 2]], "rising steps"),
        ([[-1, 1]], "rising steps"),
        ([[0, "fast"]], "pairs of step and value"),
        ([[0, float("nan")]], "pairs of step and value"),
        ([[0, 1], [5, -1]], "from 0 to"),
        (0, "greater than 0"),
        (float("inf"), "finite"),
    ],
)
def test_a_bad_schedule_is_refused_by_its_key(value, words):
    with pytest.raises(UsageError, match=f"^algo.lr=.*{words}"):
        parse_config({"algo": {"name": "ppo", "lr": value}})
