"""Wrappers whose running statistics no checkpoint holds are refused, wherever they come from."""

import json
import shutil

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward
from pettingzoo.utils import BaseParallelWrapper

import paceline
from paceline.core.errors import UsageError
from paceline.core.naming import GIVEN_CODE
from paceline.envs.config import EnvConfig
from paceline.envs.source import EnvSource, find_env, source_for
from paceline.platform.cli import main
from tests.support.commands import ROOT, train
from tests.support.games import Duel


def cartpole():
    return gym.make("CartPole-v1")


def made_by(factory, monkeypatch):
    monkeypatch.setitem(GIVEN_CODE, "given:factory", factory)
    return find_env("given:factory", {})


class RunningMeanStd:
    """Stable-Baselines3, Tianshou and the old Gym each have a class of their own by this name."""


class EachAgentNormalized(BaseParallelWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.statistics = {agent: RunningMeanStd() for agent in env.possible_agents}


@pytest.mark.parametrize("key", ["env.wrappers", "env.training_wrappers"])
@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_a_listed_normalizer_is_refused_before_the_run_starts(tmp_path, capsys, key, name):
    assert train(tmp_path / "run", f"{key}=[gymnasium.wrappers:{name}]") == 2
    assert f"{name} scales" in (message := capsys.readouterr().err) and "Remove it" in message
    assert not (tmp_path / "run" / "checkpoints").exists()


@pytest.mark.parametrize(
    ("factory", "name"),
    [
        (lambda: NormalizeObservation(cartpole()), "NormalizeObservation"),
        (lambda: ClipReward(NormalizeReward(cartpole()), -10, 10), "NormalizeReward"),
        (lambda: BaseParallelWrapper(EachAgentNormalized(Duel())), "EachAgentNormalized"),
    ],
)
def test_one_in_a_factory_is_refused_under_any_other_wrappers(factory, name, monkeypatch):
    with pytest.raises(UsageError, match=f"^{name} scales"):
        made_by(factory, monkeypatch).spaces()


def test_one_in_a_registered_id_is_refused():
    with pytest.raises(UsageError, match=r"^NormalizeReward scales"):
        EnvSource(NormalizeReward(cartpole()).spec, {}).spaces()


@pytest.mark.parametrize(
    "vector",
    [
        lambda num_envs: gym.wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1", num_envs)),
        lambda num_envs: gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", num_envs)),
        lambda num_envs: gym.make_vec("CartPole-v1", num_envs, "sync", wrappers=[NormalizeObservation]),
    ],
)
def test_one_in_a_native_vector_is_refused(vector):
    with pytest.raises(UsageError, match=r"^Normalize"):
        EnvSource(EnvSpec("Batched", vector_entry_point=vector), {}).make_vector(2)


def test_a_fixed_scaling_is_taken_whatever_its_name(monkeypatch):
    def frozen():
        env = NormalizeObservation(cartpole())
        env.update_running_mean = False
        return env

    halving = type("NormalizeObservation", (gym.ObservationWrapper,), {"observation": lambda _, o: o / 2})
    for factory in (frozen, lambda: halving(cartpole())):
        assert made_by(factory, monkeypatch).spaces()[0].shape == (4,)


def test_an_allowed_one_gets_a_warning():
    settings = EnvConfig(wrappers=["gymnasium.wrappers:NormalizeReward"], allow_running_statistics=True)
    with pytest.warns(UserWarning, match="NormalizeReward scales"):
        source_for(settings).spaces()


def test_a_run_that_was_stored_with_one_opens_with_a_warning(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/format-1/a3c", tmp_path / "run")
    for file in run.glob("checkpoints/*/manifest.json"):
        manifest = json.loads(file.read_text())
        manifest["config"]["env"]["wrappers"] = ["gymnasium.wrappers:NormalizeObservation"]
        file.write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="NormalizeObservation scales"):
        assert main(["eval", str(run), "--episodes", "1"]) == 0
    with pytest.warns(UserWarning, match="NormalizeObservation scales"):
        paceline.load(run)
    settings = {"algo": "a3c", "algo.hidden": manifest["config"]["algo"]["hidden"], "env.id": "Pendulum-v1"}
    settings |= {"env.wrappers": manifest["config"]["env"]["wrappers"], "env.allow_running_statistics": True}
    resumed = {"runtime": "inline", "run.dir": run, "run.resume": True, "run.steps": 300, "eval.every": None}
    with pytest.warns(UserWarning, match="NormalizeObservation scales"):
        assert paceline.train(settings=settings | resumed).env_steps >= 300
