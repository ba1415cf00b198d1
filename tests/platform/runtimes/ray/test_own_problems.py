"""Curricula, goals, datasets, warm starts and games, on one shared Ray."""

import pytest

from paceline.platform.cli import main
from tests.support.commands import events, rows, summary, train
from tests.support.games import GAMES
from tests.support.own_problems import HERE

ON_RAY = "runtime=ray", "actors.count=1", "replay.shards=1"
pytestmark = pytest.mark.usefixtures("cluster")


def test_a_curriculum_reaches_every_actor_also_after_a_resume(tmp_path):
    settings = f"env.id={HERE}:Dial", "env.curriculum={level:[[200,0],[201,100]]}", "actors.inference=central"
    assert train(tmp_path, *settings) == 0
    before = len(rows(tmp_path, "episodes"))
    assert train(tmp_path, *settings, *ON_RAY, "actors.count=2", "run.resume=true", "run.steps=600") == 0
    returns = [row["return"] for row in rows(tmp_path, "episodes")]
    assert max(returns[: before - 8]) <= 4 and min(returns[before:]) >= 400


def test_offline_training_and_then_fine_tuning_with_data_and_hindsight(tmp_path):
    data, env = tmp_path / "data", f"env.id={HERE}:Line"
    assert main(["record", f"{HERE}:never_push", env, "--out", str(data)]) == 0
    offline = "actors.count=0", "run.updates=40", "eval.every=20"
    assert train(tmp_path / "first", *ON_RAY, env, f"data.path={data}", *offline) == 0
    first = summary(tmp_path / "first")
    assert first["env_steps"] == 0 and first["updates"] >= 40 and first["eval_return"] is not None
    online = "replay.hindsight=true", f"run.init_from={tmp_path / 'first'}"
    assert train(tmp_path / "second", *ON_RAY, env, f"data.path={data}", *online) == 0
    assert summary(tmp_path / "second")["updates"] == (208 - 32) * 2 // 16
    assert "Starting from" in events(tmp_path / "second")


def test_a_game_with_two_policies_trains(tmp_path):
    assert train(tmp_path, *ON_RAY, f"env.id={GAMES}:Crew", "algo=ppo", "algo.central_critic=true") == 0
    assert any({"learner/mixer.kl", "learner/picker.kl"} <= row.keys() for row in rows(tmp_path))
