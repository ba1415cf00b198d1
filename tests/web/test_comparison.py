"""Which runs share a best, and which of them has it."""

import json

import pytest

from paceline.platform.cli import main
from paceline.web.runs import DashboardState
from tests.support.made_up_runs import held_out, made_up_run


def marks(folder):
    return {row["label"]: row["mark"] for row in DashboardState(folder).state(None)["sweep"]["rows"]}


@pytest.mark.parametrize(
    ("settings", "mark"),
    [
        ({"env": {"kwargs": {"pay": 100}}}, ""),
        ({"env": {"eval_kwargs": {"pay": 100}}}, ""),
        ({"env": {"wrappers": ["mine:Doubled"]}}, ""),
        ({"eval": {"best_by": "-length"}}, ""),
        ({"env": {"kwargs": {"pay": 100}, "eval_kwargs": {"pay": 1}}}, "best"),
        ({"env": {"training_wrappers": ["mine:Shaped"], "wrappers": []}}, "best"),
        ({"eval": {"best_by": "return"}}, "best"),
    ],
)
def test_runs_share_a_best_only_if_their_evaluations_mean_the_same(tmp_path, settings, mark):
    made_up_run(tmp_path / "a", [1], env={"kwargs": {"pay": 1}})
    env = {"kwargs": {"pay": 1}} | settings.get("env", {})
    made_up_run(tmp_path / "b", [100], lr=2, **settings | {"env": env})
    assert marks(tmp_path) == {"a": "", "b": mark}


def test_self_play_has_no_best_by_return(tmp_path):
    for score in (1, 2):
        made_up_run(tmp_path / str(score), [score], lr=score, algo={"opponents": "player_1"})
    assert marks(tmp_path) == {"1": "", "2": ""}


def test_the_return_decides_between_equal_measures_and_a_missing_measure_comes_last(tmp_path):
    for name, score in {"a": held_out(1, cost=0), "b": held_out(2, cost=0), "c": held_out(9)}.items():
        made_up_run(tmp_path / name, [0], lr=name, eval={"best_by": "-cost"}, ending=score)
    assert list(marks(tmp_path).items()) == [("b", "best"), ("a", ""), ("c", "")]


def test_a_tie_that_nobody_reached_sooner_favours_nobody(tmp_path):
    made_up_run(tmp_path / "a", [0, 0.3], ending=held_out(0.1 + 0.2))
    made_up_run(tmp_path / "b", [0, 0.3], lr=2, ending=held_out(0.3))
    assert marks(tmp_path) == {"a": "tie", "b": "tie"}


def test_the_comparison_follows_a_log_that_grows_and_one_that_a_resume_cuts_back(tmp_path):
    made_up_run(tmp_path / "other", [0], None, lr=2)
    runs = DashboardState(tmp_path)
    for returns in ([1], [1, 2, 3], [1, 5]):
        made_up_run(tmp_path / "live", returns, None)
        assert runs.state(None)["sweep"]["charts"][0]["curves"][0]["mean"] == returns


def test_a_nan_in_a_summary_leaves_the_state_readable_to_a_browser(tmp_path):
    made_up_run(tmp_path, [1], ending=held_out(3, cost=float("nan")))
    state = json.loads(json.dumps(DashboardState(tmp_path).state(None), allow_nan=False))
    assert state["run"]["score"] == [{"name": "return", "mean": 3, "interval": [3, 3]}]


def test_a_log_without_seconds_is_drawn_against_steps_and_the_time_since_its_first_row(tmp_path):
    for name, lr in (("old", 1), ("new", 2)):
        made_up_run(tmp_path / name, [3, 5], lr=lr)
    rows = [{"time": 50}, {"time": 52, "eval/return": 3}, {"time": 57, "eval/return": 5}]
    lines = [json.dumps(row | {"eval/weights_env_steps": 10 * i}) for i, row in enumerate(rows)]
    (tmp_path / "old/metrics.jsonl").write_text("\n".join([*lines, '{"eval/return": 9']))

    def drawn(charts):
        return [(c["x"], c["mean"]) for chart in charts for c in chart["curves"] if c["label"] == "old"]

    assert drawn(DashboardState(tmp_path).state(None)["sweep"]["charts"]) == [([10, 20], [3, 5])]
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "report.html")]) == 0
    curves = (tmp_path / "report.html").read_text().partition('id="curves">')[2].partition("<")[0]
    assert drawn(json.loads(curves)) == [([10, 20], [3, 5]), ([2, 7], [3, 5])]
