import sys

import pytest
import torch

from paceline.platform.cli import main
from paceline.platform.training import run
from tests.support.commands import FAULTY

SPACES = f"env.id={FAULTY}:AnySpaces-v0"


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    """Runs a command that must exit 2 with one line, having started and written nothing."""
    monkeypatch.setattr(run, "_open_runtime", lambda plan: pytest.fail("a runtime was started"))
    monkeypatch.chdir(tmp_path)

    def refuse(line):
        assert main(line.split()) == 2
        [message] = capsys.readouterr().err.splitlines()
        assert not list(tmp_path.iterdir())
        return message

    return refuse


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("algo.gama=0.9", "Unknown setting 'algo.gama'. Did you mean algo.gamma?"),
        ("+algo.gama=0.9", "Did you mean algo.gamma?"),
        ("++replay.shard=2", "Did you mean replay.shards?"),
        ("+actor.count=2", "Did you mean actors.count?"),
        ("lr=0.1", "Did you mean algo.lr?"),
        ("algo=td3 algo.atoms=3", "Unknown setting 'algo.atoms'"),
        ("algo=dqn", "Unknown algo 'dqn'. Choose from: a3c, "),
        ("experiment=nope", "rainbow_cartpole"),
        ("env=CartPole-v1", "use env.id=ID"),
        ("env.id=Cartpole-v1", "Did you mean CartPole-v1"),
        ("env.id=ALE/Pongg-v5", "Did you mean ALE/Pong-v5"),
        ("env.id=no_such_module:X-v0", "Cannot import 'no_such_module'"),
        ("env.kwargs.gravity=3", "does not accept these env.kwargs"),
        ("algo.gamma=1.5", "algo.gamma=1.5 is not allowed: it should be less than or equal to 1"),
        ("algo.lr=nan", "algo.lr=nan is not allowed"),
        ("algo.hidden=[64,0]", "algo.hidden.1=0 is not allowed"),
        ("actors.count=0", "actors.count=0 is not allowed"),
        ("run.steps=1.5", "run.steps=1.5 is not allowed"),
        ("run.steps=many", "run.steps='many' is not allowed"),
        ("learner.device=tpu", "'auto', 'cpu' or 'cuda'"),
        ("actors=4", "'actors' is a group of settings"),
        ("algo.v_min=5 algo.v_max=1", "must be below algo.v_max"),
        ("replay.capacity=10 replay.warmup=20", "Raise the capacity"),
        ("algo=a3c algo.batch_size=100 actors.rollout=16", "must be a multiple"),
        ("algo=td3", "discrete actions, which td3 cannot take. Use algo=a3c or algo=ppo or algo=rainbow"),
        ("algo=rainbow env.id=Pendulum-v1", "continuous actions, which rainbow cannot take. Use algo=a3c or"),
        (f"algo=td3 {SPACES} env.kwargs.actions=infinite", "Give it finite bounds"),
        (
            f"algo=rainbow {SPACES} env.kwargs.actions=multi",
            "multi-discrete actions, which rainbow cannot take",
        ),
        (f"{SPACES} env.kwargs.observations=text", "nothing to learn from in Text"),
        ("env=pong env.native_vector=true", "Set env.native_vector=false"),
        ("seed=1,2", "Add -m to sweep"),
        ("-m algo.gamma=0.9,2", "algo.gamma=2 is not allowed"),
        ("run.resume=true", "Add run.dir=FOLDER"),
        ("seed", "Write it as key=value"),
        ("seed=[1", "Cannot read seed=[1"),
        ("--sed=1", "Unknown option"),
        ("--config-name nope", "Cannot find the config 'nope'"),
        ("run.dir=/dev/null/run", "Cannot write to run.dir"),
    ],
)
def test_train_refuses(refusal, overrides, expected):
    assert expected in refusal(f"train {overrides}")


def test_replay_too_large_for_memory_is_refused_with_both_sizes(refusal):
    message = refusal("train replay.capacity=1e12")
    assert "Replay needs 66,240.0 GB on this machine, which has " in message


def test_a_missing_extra_is_named(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert "pip install '.[atari]'" in refusal("train env.id=ALE/Pong-v5")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused(refusal):
    assert "needs 1 GPU, and torch finds 0" in refusal("train learner.device=cuda")


def test_online_wandb_needs_a_key(refusal, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", "/dev/null")
    assert "wandb login" in refusal("train wandb.mode=online")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("trian", "invalid choice: 'trian' (choose from"),
        ("eval nowhere", "There is no checkpoint in nowhere"),
        ("eval nowhere --episodes 0", "from 1 up"),
        ("eval nowhere --video missing/film.mp4", "a folder that exists"),
        ("eval nowhere env.kwargs.x=[1,", "Close its brackets"),
        ("torcs", "required: {serve}"),
    ],
)
def test_other_commands_refuse(refusal, line, expected):
    assert expected in refusal(line)
