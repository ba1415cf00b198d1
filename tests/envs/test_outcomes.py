"""A reward or a flag of the wrong shape is refused by name, wherever the environment is played."""

from decimal import Decimal

import gymnasium as gym
import numpy as np
import pytest

from paceline.core.errors import UsageError
from paceline.envs.totals import PlainSteps
from paceline.envs.vector import NativeEnvs
from paceline.platform.cli import main
from tests.support import known_answers
from tests.support.commands import train

NAMES = ("reward", "terminated", "truncated")
WRONG = [(False, False), [False, False], np.zeros(2, bool), {"car": False}, (), "False"]


class Gives(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def __init__(self, reward=0.0, terminated=False, truncated=False):
        self.outcome = reward, terminated, truncated

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, *self.outcome, {}


def drive(observation):
    return 0, 0


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", WRONG, ids=repr)
def test_several_values_or_none_are_refused_by_name(name, value):
    with pytest.raises(UsageError, match=f"gave {name} = "):
        PlainSteps(Gives(**{name: value})).step(0)


@pytest.mark.parametrize("given", [(np.ones(1), [False], np.True_), (Decimal(1), 0, (True,)), (1, None, 1)])
def test_one_value_is_taken_in_any_form(given):
    reward, terminated, truncated = PlainSteps(Gives(*given)).step(0)[1:4]
    assert (type(reward), reward) == (float, 1) and terminated is False and truncated is True


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [False, np.zeros((2, 2), bool)], ids=["one for all", "two each"])
def test_a_native_vector_needs_one_value_for_each_environment(name, value):
    envs = gym.make_vec("CartPole-v1", 2)
    envs.step = Gives(**dict.fromkeys(NAMES, np.zeros(2)) | {name: value}).step
    with pytest.raises(UsageError, match=f"as {name}. Give one value for each of its 2"):
        NativeEnvs(envs).step(np.zeros(2, int), np.zeros(2, bool))


def test_a_flag_for_each_car_is_refused_in_training_evaluation_and_recording(tmp_path, capsys, monkeypatch):
    env, run = f"env.id={known_answers.__name__}:FlagPerCar", tmp_path / "run"
    with monkeypatch.context() as mended:
        mended.setattr(
            known_answers.FlagPerCar, "step", lambda *_: (known_answers.ZERO, 1.0, True, False, {})
        )
        assert train(run, env, "algo=ppo", "run.steps=16") == 0
    for command in (
        lambda: train(tmp_path / "other", env, "algo=ppo"),
        lambda: main(["eval", str(run)]),
        lambda: main(["record", f"{__name__}:drive", env, "--out", str(tmp_path / "data")]),
    ):
        capsys.readouterr()
        assert command() == 2 and "gave terminated = (False, False)" in capsys.readouterr().err
