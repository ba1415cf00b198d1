"""Turn-based games from any factory: training against the pool, choosing the best, and `eval --opponent`."""

import json

import numpy as np
import onnxruntime
import pytest

import paceline
from benchmarks import board_games
from paceline.core.pool import without_pool
from paceline.platform.cli import main
from paceline.platform.config import known_factories
from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.aec_games import AEC_GAMES
from tests.support.commands import checkpoint, events, rows, summary, train

NIM = f"env.id={AEC_GAMES}:Nim"


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    """A run on seven stones, which the first player wins if it makes no mistake."""
    folder = tmp_path_factory.mktemp("nim")
    sizes = {"run.steps": 4000, "eval.every": 4000, "algo.hidden": [32], "algo.lr": 5e-3, "learner.group": 8}
    paceline.train(
        f"{AEC_GAMES}:Nim", {"runtime": "inline", "env.kwargs.stones": 7, "run.dir": folder} | sizes
    )
    return folder


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert main(["eval", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def counts(result):
    return {seat: [own[key] for key in ("wins", "draws", "losses")] for seat, own in result["seats"].items()}


def test_both_seats_are_learned_and_the_policy_loads_and_exports(master, tmp_path):
    stones, file = np.array([2, 4, 5, 7]), tmp_path / "nim.onnx"  # Only the second player sees five.
    seen = {"observation": stones, "action_mask": np.ones((4, 2), np.int8)}
    assert paceline.load(master).act(seen).tolist() == [1, 0, 1, 0]
    assert main(["export", str(master), "--out", str(file)]) == 0
    inputs = {f"observation.{key}": part for key, part in seen.items()}
    assert onnxruntime.InferenceSession(file).run(["action"], inputs)[0].tolist() == [1, 0, 1, 0]


def test_each_kind_of_opponent_gives_results_by_seat(master, capsys):
    def against(opponent, *more):
        return counts(evaluated(capsys, master, "--opponent", opponent, "--episodes", 40, *more))

    assert against(f"{AEC_GAMES}:perfect") == against(master) == {"a": [40, 0, 0], "b": [0, 0, 40]}
    assert against(f"{AEC_GAMES}:takes_one", "env.kwargs.prizes=[1,1]") == {"a": [0, 40, 0], "b": [0, 40, 0]}
    random = against("random")
    assert random == against("random") and random["a"] == [40, 0, 0] and 20 < random["b"][0] < 40
    assert main(["eval", str(master), "--opponent", str(master), "--episodes", "2"]) == 0
    assert "As b: wins 0 (0.0%), draws 0 (0.0%), losses 2 (100.0%)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("opponent", "words"),
    [("builtins:len", "not a legal move"), ("randon", "is no run's folder")],
)
def test_an_opponent_that_cannot_play_is_refused(master, capsys, opponent, words):
    assert main(["eval", str(master), "--opponent", opponent]) == 2
    assert words in capsys.readouterr().err


def test_the_best_policy_outlasts_a_collapse_and_is_scored_against_the_last_pool(master, tmp_path):
    ruin = "algo.lr=[[0,1e-9],[300,1e-9],[301,1]]", "eval.every=200", "eval.episodes=100", "run.steps=900"
    assert (
        train(tmp_path, NIM, "env.kwargs.stones=7", "algo.hidden=[32]", f"run.init_from={master}", *ruin) == 0
    )
    assert "did not fit" not in events(tmp_path) and "no place" not in events(tmp_path)
    best, last = (
        own.read("policy")["arrays"] for own in (Checkpoints(tmp_path, print).best(), checkpoint(tmp_path))
    )
    assert summary(tmp_path)["best_step"] < 300 and best.keys() == last.keys()
    for name in last.keys() - without_pool(last).keys():
        np.testing.assert_array_equal(best[name], last[name])
    curve = [row["eval/return"] for row in rows(tmp_path) if "eval/return" in row]
    assert summary(tmp_path)["eval_return"] > max(curve[-1], 0.2)


@pytest.mark.parametrize(
    "overrides",
    [
        ("env.id=pettingzoo.classic.connect_four_v3:env", "algo=rainbow", "env.frame_stack=2"),
        (NIM, "algo=rainbow", "algo.recurrent=gru", "algo.sequence_length=2", "algo.actor_priorities=true"),
        (f"env.id={AEC_GAMES}:Script", "algo=ppo", "algo.self_play=true"),
    ],
    ids=lambda overrides: " ".join(overrides[1:]),
)
def test_resumed_self_play_ends_with_the_same_weights_and_pool(tmp_path, overrides):
    settings = (*overrides, "actors.rollout=4", "algo.batch_size=16")
    assert train(tmp_path / "whole", *settings, "run.steps=160") == 0
    for steps in (70, 160):
        assert train(tmp_path / "halves", *settings, f"run.steps={steps}", "run.resume=true") == 0
    whole, halves = (checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "halves"))
    assert len(whole["pool"]["weights"]) > 1
    np.testing.assert_equal(whole, halves)


def test_a_run_from_before_self_play_goes_on_without_a_pool(tmp_path):
    assert train(tmp_path, NIM, "algo.self_play=false") == 0
    for path in tmp_path.glob("checkpoints/state-*/manifest.json"):
        manifest = json.loads(path.read_text())
        del manifest["config"]["algo"]["self_play"]
        path.write_text(json.dumps(manifest))
    assert main(["eval", str(tmp_path)]) == 0
    assert train(tmp_path, NIM, "run.resume=true", "run.steps=250") == 0
    assert checkpoint(tmp_path).manifest["config"]["algo"]["self_play"] is False


def test_a_stored_run_calls_only_a_function_that_its_user_has_trained_with(tmp_path, monkeypatch, capsys):
    run, factory = str(tmp_path / "run"), f"env.id={AEC_GAMES}:build"
    resume = ["train", f"--config-dir={run}", "--config-name=config", "run.resume=true"]
    monkeypatch.setattr(known_factories, "cache_folder", (tmp_path / "author").joinpath)
    assert train(run, factory) == 0 and main(["eval", run]) == 0 and main(resume) == 0
    monkeypatch.setattr(known_factories, "cache_folder", (tmp_path / "stranger").joinpath)
    with monkeypatch.context() as patch:
        patch.setattr(f"{AEC_GAMES}.build", lambda: pytest.fail("the function was called"))
        for command in (["eval", run], resume, [*resume, "-m"], ["record", run, "--out", f"{run}-data"]):
            capsys.readouterr()
            assert main(command) == 2 and f"passing {factory}" in capsys.readouterr().err
        assert paceline.load(run).act({"observation": 1, "action_mask": [1, 0]}) == 0
    assert main(["eval", run, factory]) == 0 and main([*resume, factory]) == 0


def test_the_benchmarks_opponents_are_as_strong_as_they_say():
    first, second = board_games.tictactoe_odds(board_games.free_squares, board_games.free_squares)
    np.testing.assert_allclose([first, second[::-1]], [[737 / 1260, 8 / 63, 121 / 420]] * 2)
    assert [
        odds[2] for odds in board_games.tictactoe_odds(board_games.best_squares, board_games.free_squares)
    ] == [0, 0]
    board = np.zeros((6, 7, 2), np.int8)
    board[5, :3, 1] = board[4:, 6, 0] = 1
    assert board_games.two_move_connect_four({"observation": board}) == 3
    board[3, 6, 0] = 1
    assert board_games.two_move_connect_four({"observation": board}) == 6
