"""Wrappers whose running statistics no checkpoint holds are refused, wherever they come from."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward, TransformObservation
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


class Standardise:
    """Keeps Welford's sums, as people write it for themselves."""

    count = mean = squares = 0

    def __call__(self, seen):
        self.count, change = self.count + 1, seen - self.mean
        self.mean = self.mean + change / self.count
        self.squares = self.squares + change * (seen - self.mean)
        return (seen - self.mean) / np.sqrt(self.squares / self.count + 1e-8)


class Remembering:
    """Gives `rule` its own last answer, also across episodes. `shown` makes the observation from that."""

    def __init__(self, rule, shown):
        self.rule, self.shown, self.kept = rule, shown, 0

    def __call__(self, seen):
        self.kept = self.rule(self.kept, seen)
        return self.shown(self.kept, seen)


class HomeMade(gym.ObservationWrapper):
    def __init__(self, env, change=None):
        super().__init__(env)
        self.change = change or Standardise()

    def observation(self, observation):
        return self.change(observation)


class HomeMadeForGames(BaseParallelWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.change = Standardise()

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        return {agent: self.change(seen) for agent, seen in observations.items()}, *rest


class HomeMadeForVectors(gym.vector.VectorObservationWrapper):
    def __init__(self, envs):
        super().__init__(envs)
        self.change = Standardise()

    def observations(self, observations):
        return self.change(observations)


class MiscalibratedAtRandom(gym.ObservationWrapper):
    def reset(self, **arguments):
        self.gain = np.random.default_rng().choice([2, 3])
        return super().reset(**arguments)

    def observation(self, observation):
        return self.gain * observation


class Untouchable(gym.Env):
    observation_space, action_space = gym.spaces.Box(-3e38, 3e38, (1,)), gym.spaces.Discrete(2)

    def reset(self, **_):
        pytest.fail("The real environment was reset.")


def shared_by_all_copies(env):
    change = Standardise()
    return TransformObservation(env, lambda seen: change(seen), None)


def with_own_noise(env):
    noise = Remembering(lambda kept, _: kept or np.random.default_rng(0), lambda r, seen: seen + r.normal())
    return HomeMade(env, noise)


@pytest.mark.parametrize(
    "wrap",
    [
        HomeMade,
        lambda env: HomeMade(
            env, Remembering(lambda top, x: np.maximum(top, abs(x)), lambda top, x: x / top)
        ),
        lambda env: HomeMade(env, Remembering(lambda m, x: 0.99 * m + 0.01 * x, lambda m, x: x - m)),
        lambda env: MiscalibratedAtRandom(HomeMade(with_own_noise(env))),
        shared_by_all_copies,
    ],
    ids=["mean and variance", "largest so far", "moving mean", "between noises", "in a closure"],
)
def test_a_home_made_one_is_known_by_what_it_does(wrap, monkeypatch):
    with pytest.raises(UsageError, match=r"^(HomeMade|TransformObservation) scales"):
        made_by(lambda: wrap(Untouchable()), monkeypatch).spaces()


def test_a_home_made_one_is_refused_in_a_run_a_game_and_a_vector(tmp_path, capsys, monkeypatch):
    for key in ("env.wrappers", "env.training_wrappers"):
        assert train(tmp_path / key, f"{key}=[{__name__}:HomeMade]") == 2
        assert "HomeMade scales" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"^HomeMadeForGames scales"):
        made_by(lambda: HomeMadeForGames(Duel()), monkeypatch).spaces()
    spec = EnvSpec(
        "Own", vector_entry_point=lambda num_envs: HomeMadeForVectors(gym.make_vec("Pendulum-v1", 2))
    )
    with pytest.raises(UsageError, match=r"^HomeMadeForVectors scales"):
        EnvSource(spec, {}).make_vector(2)


@pytest.mark.parametrize(
    "wrap",
    [
        with_own_noise,
        MiscalibratedAtRandom,
        lambda env: HomeMade(env, lambda seen: seen * np.random.default_rng().integers(2)),
        lambda env: HomeMade(env, Remembering(lambda steps, _: steps + 1, lambda steps, x: x * steps)),
        lambda env: HomeMade(env, Remembering(lambda m, x: 0.9 * m + 0.1 * x, lambda m, _: m)),
        lambda env: HomeMade(
            env, Remembering(lambda total, x: total + x, lambda total, x: np.append(x, total))
        ),
    ],
    ids=["noise", "gain", "dropouts", "schedule", "smoothing", "tally"],
)
def test_noise_and_other_state_are_taken(wrap, monkeypatch):
    assert made_by(lambda: wrap(Untouchable()), monkeypatch).spaces()[1].n == 2


def test_a_wrapper_that_leaves_observations_alone_is_stepped_only_once(monkeypatch):
    log = []

    class Logging(gym.Wrapper):
        def step(self, action):
            log.append(action)
            return self.env.step(action)

    made_by(lambda: Logging(Untouchable()), monkeypatch).spaces()
    assert len(log) == 1


def test_a_vector_plays_as_if_it_had_not_been_tried():
    def vector(num_envs):
        return HomeMadeForVectors(gym.make_vec("CartPole-v1", num_envs))

    with pytest.warns(UserWarning, match="HomeMadeForVectors scales"):
        tried = EnvSource(
            EnvSpec("Own", vector_entry_point=vector), {}, allow_running_statistics=True
        ).make_vector(2)
    played = [[envs.reset(seed=1)[0], envs.step(np.ones(2, int))[0]] for envs in (tried, vector(2))]
    assert np.array_equal(*played)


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
