"""Games whose agents wait, are paid late or follow a curriculum, from training to their known returns."""

import numpy as np
import pytest

import paceline
from tests.support.commands import checkpoint, events, rows, summary, train

KNOWN = "tests.support.known_games"
TURNS = "env.id=tests.support.turn_games:Turns"


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "run.steps": 3000, "algo.batch_size": 256},
        {"algo": "ppo", "run.steps": 3000, "algo.batch_size": 256, "algo.recurrent": "gru"},
        {"algo": "rainbow", "run.steps": 1200, "replay.warmup": 300, "algo.lr": 3e-3},
    ],
    ids=["ppo", "recurrent ppo", "rainbow"],
)
def test_a_move_is_learned_that_pays_only_after_a_wait(tmp_path, settings):
    small = {"runtime": "inline", "algo.hidden": [32], "eval.episodes": 2, "run.dir": tmp_path}
    assert paceline.train(f"{KNOWN}:Waits", small | settings).eval_return == 4


@pytest.mark.parametrize(
    "overrides",
    [
        (TURNS, "algo=rainbow", "env.frame_stack=2", "env.kwargs.max_episode_steps=7"),
        (TURNS, "algo=rainbow", "algo.recurrent=gru", "algo.sequence_length=4", "env.kwargs.style=observed"),
        (TURNS, "algo=ppo", "algo.opponents=b", "algo.central_critic=true"),
        (f"env.id={KNOWN}:LateBonus", "algo=a3c"),
    ],
    ids=lambda overrides: " ".join(overrides[1:]),
)
def test_a_game_that_is_resumed_while_an_agent_waits_ends_with_the_same_weights(tmp_path, overrides):
    settings = (*overrides, "checkpoint.replay=true", "actors.rollout=4", "algo.batch_size=16")
    assert train(tmp_path / "whole", *settings, "run.steps=120") == 0
    assert train(tmp_path / "halves", *settings, "run.steps=42") == 0
    assert "waiting" in str(checkpoint(tmp_path / "halves").read("state"))
    assert train(tmp_path / "halves", *settings, "run.steps=120", "run.resume=true") == 0
    assert summary(tmp_path / "whole")["updates"], events(tmp_path / "whole")
    np.testing.assert_equal(
        *(checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "halves"))
    )


def test_a_curriculum_reaches_the_wrapper_of_a_game(tmp_path, capsys):
    game = f"env.id={KNOWN}:bonus_parallel_env", "algo=ppo"
    assert train(tmp_path / "run", *game, "env.curriculum={bonus:3.0}", "run.steps=32") == 0
    assert {row["return"] for row in rows(tmp_path / "run", "episodes")} == {3}
    assert train(tmp_path / "mistyped", *game, "env.curriculum={bonsu:3.0}") == 2
    assert "bonus" in capsys.readouterr().err
