import socket

import psutil

from paceline.platform.tracking import wandb_process
from tests.support.commands import events, rows, summary, train
from tests.support.wandb_files import wandb_runs

TRACKED = {
    "episode/return", "eval/return", "learner/loss", "learner/q", "actors/steps_per_second",
    "learner/samples_per_second", "replay/fill", "replay/ratio", "actors/policy_lag", "actors/wait_share",
    "learner/wait_share",
}  # fmt: skip


def test_wandb_gets_every_row_once_under_one_id_across_a_resume(tmp_path):
    for steps in (200, 400):
        assert (
            train(tmp_path, "wandb.mode=offline", "eval.every=100", "run.resume=true", f"run.steps={steps}")
            == 0
        )
    first, second = wandb_runs(tmp_path)
    assert (first.id, first.exit_code, second.exit_code) == (second.id, 0, 0)
    assert first.config["algo"]["hidden"] == [8]
    logged = [{k: v for k, v in row.items() if k[0] != "_"} for row in first.history + second.history]
    assert logged == rows(tmp_path)
    assert {key for row in logged for key in row} >= TRACKED


def test_a_tracker_that_hangs_does_not_hold_up_training(tmp_path, monkeypatch):
    monkeypatch.setattr(wandb_process, "FINISH_SECONDS", 6)
    before = set(psutil.Process().children(recursive=True))
    with socket.create_server(("127.0.0.1", 0)) as silent:  # takes connections and never answers
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("HOME", str(tmp_path))
        assert train(tmp_path / "run", "wandb.mode=online") == 0
    assert "wandb did not finish" in events(tmp_path / "run")
    assert rows(tmp_path / "run")[-1]["env_steps"] == summary(tmp_path / "run")["env_steps"] == 208
    assert set(psutil.Process().children(recursive=True)) <= before
