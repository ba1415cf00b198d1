import json

import numpy as np
import pytest

from paceline.web.bottleneck import diagnose
from paceline.web.curves import MAX_POINTS, Curve
from paceline.web.runs import DashboardState
from tests.support.commands import rows, summary, train


def test_a_long_curve_keeps_exact_means_and_extremes():
    values, curve = np.random.default_rng(0).normal(size=8 * MAX_POINTS), Curve()
    for part in np.array_split(np.arange(len(values)), 37):
        curve.extend(part + 1, values[part])
    drawn, buckets = curve.as_json(), values.reshape(MAX_POINTS, 8)
    assert drawn["x"] == list(range(8, len(values) + 1, 8))
    np.testing.assert_allclose(drawn["mean"], buckets.mean(1))
    assert (drawn["low"], drawn["high"]) == (buckets.min(1).tolist(), buckets.max(1).tolist())


def test_the_state_of_a_real_run_matches_its_files(tmp_path):
    train(tmp_path, "algo=td3", "env=pendulum", "run.steps=1000")
    run = DashboardState(tmp_path).state(None)["run"]
    returns = [episode["return"] for episode in rows(tmp_path, "episodes")]
    assert (run["episodes"], run["best_reward"], run["rewards"]["mean"]) == (4, max(returns), returns)
    assert (run["status"], run["env_steps"]) == ("finished", summary(tmp_path)["env_steps"])
    assert {"learner/critic_loss", "learner/actor_loss", "replay/fill"} <= run["curves"].keys()
    assert [worker["name"] for worker in run["workers"]] == ["actor 0", "actor 1"]


def test_half_written_bad_and_rewritten_lines(tmp_path):
    (tmp_path / "metrics.jsonl").touch()
    runs, log = DashboardState(tmp_path), tmp_path / "episodes.jsonl"
    for text, expected in [
        ('{"return": 1}\n{"return": 2', [1]),
        ('{"return": 1}\n{"return": 25}\nnonsense\n{"return": NaN}\n{"return": "3"}\n', [1, 25]),
        # A resume has cut the log back, and it has grown again.
        ('{"return": 1}\n' + '{"return": 7}\n' * 9, [1] + [7] * 9),
    ]:
        log.write_text(text)
        assert runs.state(None)["run"]["rewards"]["mean"] == expected


def test_the_side_that_waits_less_is_the_bottleneck(tmp_path):
    for name, actors, learner in [("a", 0.9, 0.1), ("b", 0.1, 0.9), ("c", 0.3, 0.3)]:
        row = {"learner/updates_per_second": 1, "actors/wait_share": actors, "learner/wait_share": learner}
        (tmp_path / name).mkdir()
        (tmp_path / name / "metrics.jsonl").write_text(json.dumps(row) + "\n")
    verdicts = [DashboardState(tmp_path).state(name)["run"]["waiting"]["bottleneck"] for name in "abc"]
    assert verdicts == ["learner", "actors", "neither"]


def test_a_killed_run_shows_as_silent_and_a_path_picks_nothing_outside(tmp_path):
    for name in ("sweep/job", "private"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "metrics.jsonl").touch()
    (tmp_path / "sweep/job/status.json").write_text('{"time": 1}')
    run = DashboardState(tmp_path / "sweep").state("../private")["run"]
    assert (run["name"], run["status"]) == ("job", "silent")


def test_the_rate_does_not_dip_between_chunks_or_at_a_checkpoints_row(tmp_path):
    """A batch of 300 steps arrives every third second."""
    times = [*range(3, 30), 29.01]
    lines = [json.dumps({"seconds": t, "env_steps": 300 * (t // 3)}) + "\n" for t in times]
    (tmp_path / "metrics.jsonl").write_text("".join(lines))
    assert (
        DashboardState(tmp_path).state(None)["run"]["curves"]["actors/steps_per_second"]["mean"] == [100] * 8
    )


@pytest.mark.parametrize("setup", ["rollouts", "inline", "free replay", "hub"])
def test_only_a_run_with_a_ratio_is_advised_to_change_it(setup):
    assert "replay.ratio" in diagnose(0.9, 0.1, "replay")["advice"]
    assert "ratio" not in diagnose(0.9, 0.1, setup)["advice"] + diagnose(0.1, 0.9, setup)["advice"]
