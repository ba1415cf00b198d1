"""What `algo=auto` chooses and says, and the sizes that follow the device."""

import math

import gymnasium as gym
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import paceline
from paceline.core.errors import UsageError
from paceline.core.naming import name_of
from paceline.core.nesting import nested
from paceline.platform.config.schema import algorithms
from paceline.platform.planning import devices
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import Stored
from tests.support.commands import checkpoint, events, train
from tests.support.plans import plan_for
from tests.support.simulators import TorchPendulums

REAL, INTEGERS = Box(-1, 1, (2,)), Box(0, 99, (2,), int)
BUILT = []


def plan_with(actions, stored=None, **settings):
    class Acts(gym.Env):
        observation_space, action_space = Box(-1, 1, (3,)), actions

        def reset(self, **_):
            return self.observation_space.sample(), {}

    def make():
        BUILT.append(actions)
        return Acts()

    given = {key.replace("__", "."): value for key, value in settings.items()}
    return resolve(nested(given | {"env.id": name_of(make)}), stored or Stored())


@pytest.mark.parametrize(
    ("actions", "settings", "said"),
    [
        (Discrete(3), {}, "rainbow, because the action is one discrete choice"),
        (Discrete(3), {"algo__noisy": False}, "rainbow, because the action is one discrete choice"),
        (Box(0, 40, (1,), int), {}, "rainbow, because the action is one discrete choice"),
        (REAL, {"algo__lr": 0.5, "algo__recurrent": "gru"}, "sac, because the actions are continuous"),
        (Dict(a=REAL, b=REAL), {"data__path": "x"}, "sac, because the actions are continuous"),
        (MultiDiscrete([2, 3]), {}, "ppo, because the action is several discrete choices"),
        (MultiBinary(3), {}, "ppo, because the action is several discrete choices"),
        (INTEGERS, {}, "ppo, because the actions can be rounded from continuous ones"),
        (Dict(a=REAL, b=Discrete(2)), {}, "ppo, because the action has discrete and continuous parts"),
        (REAL, {"algo__clip": 0.1}, "ppo, because the actions are continuous, and sac has no algo.clip"),
        (
            INTEGERS,
            {"data__path": "x"},
            "sac, because the actions can be rounded from continuous ones, "
            "and ppo cannot combine 'on-policy algorithm' with 'dataset'",
        ),
    ],
)
def test_the_choice_and_its_reason(actions, settings, said):
    plan = plan_with(actions, **settings)
    assert (plan.choice, plan.config.algo.name) == (f"algo=auto chose {said}.", said.partition(",")[0])
    assert plan.config.algo == plan_with(actions, algo__name=plan.config.algo.name, **settings).config.algo


@pytest.mark.parametrize(
    ("actions", "settings", "message"),
    [
        (REAL, {"algo__noisy": False}, "continuous actions, which rainbow cannot take"),
        (REAL, {"algo__noisy": False, "algo__tau": 0.1}, "No algorithm has algo.tau together with"),
        (REAL, {"algo__clipp": 0.1}, r"Did you mean algo\.clip\?"),
        (MultiDiscrete([2, 3]), {"data__path": "x"}, "'on-policy algorithm' with 'dataset'"),
        (REAL, {"replay__capacity": 10, "replay__warmup": 20}, "Raise the capacity"),
    ],
)
def test_what_no_choice_can_mend_is_refused(actions, settings, message):
    with pytest.raises(UsageError, match=message):
        plan_with(actions, **settings)


class OpenPendulums(TorchPendulums):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.single_action_space = Box(-math.inf, math.inf, (1,))


def test_a_simulator_that_declares_no_bounds_gets_an_algorithm_that_needs_none():
    given = {"id": name_of(OpenPendulums)}
    assert resolve({"env": given}).choice == "algo=auto chose ppo, because the actions have no bounds."
    assert resolve({"env": given | {"action_bound": 2}}).config.algo.name == "sac"


def test_choosing_builds_no_more_environments_than_naming():
    counts = []
    for name in ("ppo", "auto"):
        BUILT.clear()
        plan_with(Dict(a=REAL, b=Discrete(2)), algo__name=name)
        counts.append(len(BUILT))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("name", algorithms())
def test_the_defaults_that_auto_shows_are_every_algorithms_own(name):
    shown, own = (plan_for(f"algo={algo}", "env=cartpole").values["algo"] for algo in ("auto", "rainbow"))
    assert shown.keys() < own.keys()
    assert {key: getattr(algorithms()[name](), key) for key in shown} == shown | {"name": name}


def test_an_earlier_runs_algorithm_comes_first_unless_it_is_the_users_code():
    assert plan_with(REAL, Stored(algorithm="td3")).choice.endswith("td3, because the earlier run has it.")
    assert plan_with(REAL, Stored(algorithm="rainbow")).config.algo.name == "sac"
    assert plan_with(REAL, Stored(algorithm="os:system")).config.algo.name == "sac"


def test_a_newcomers_first_run_trains_and_says_what_it_chose(tmp_path):
    settings = {"runtime": "inline", "run.dir": tmp_path, "run.steps": 64, "eval.every": None}
    paceline.train("Pendulum-v1", settings)
    assert "algo=auto chose sac, because the actions are continuous." in events(tmp_path).splitlines()


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({"learner__device": "cuda"}, ([256, 256], 512, 1, 512)),
        ({"learner__device": "cuda", "actors__envs": 512}, ([256, 256], 2048, 3, 4)),
        ({"learner__device": "cpu", "actors__envs": 128}, ([128], 512, 3, 4)),
        ({"learner__device": "cpu"}, ([64], 128, 1, 128)),
        ({"learner__device": "cuda", "algo__hidden": [32]}, ([32], 512, 1, 512)),
    ],
)
def test_flashsacs_sizes_follow_the_device_and_the_environments(settings, sizes):
    config = plan_with(REAL, algo__name="flashsac", **settings).config
    assert (config.algo.hidden, config.algo.batch_size, config.algo.n_step, config.replay.ratio) == sizes


@pytest.mark.parametrize(("task", "n_step", "lr"), [("HalfCheetah-v5", 1, 6e-4), ("Humanoid-v5", 3, 4.5e-4)])
def test_flashsac_on_a_cpu_makes_up_for_its_size_on_a_large_task(task, n_step, lr):
    config = plan_for("algo=flashsac", f"env.id={task}", "learner.device=cpu").config
    algo = config.algo
    assert (algo.hidden, algo.batch_size, algo.n_step, algo.lr[0]) == ([128], 256, n_step, [0, lr])
    assert (config.replay.ratio, config.replay.warmup) == (256, 5_000)


def test_a_stored_run_keeps_its_algorithm_and_its_size_on_another_device(tmp_path):
    assert train(tmp_path, "algo=flashsac", "env=pendulum") == 0
    given = nested({"env.id": "Pendulum-v1", "learner.device": "cuda"})
    config = resolve(given, Stored.resuming(checkpoint(tmp_path))).config
    assert (config.algo.name, config.algo.hidden, config.algo.batch_size) == ("flashsac", [8], 16)
    assert (config.replay.ratio, config.algo.lr[0]) == (2, [0, 1e-3])


@pytest.mark.parametrize(
    ("file", "build", "visible", "expected"),
    [
        ("nvidia3", "2.9.0", None, True),
        ("nvidiactl", "2.9.0", None, False),
        ("nvidia0", "2.9.0+cpu", None, False),
        ("nvidia0", "2.9.0+cu128", "", False),
    ],
)
def test_a_gpu_is_expected_if_torch_could_use_one(tmp_path, monkeypatch, file, build, visible, expected):
    (tmp_path / file).touch()
    (package := tmp_path / f"torch-{build}.dist-info").mkdir()
    (package / "METADATA").write_text(f"Name: torch\nVersion: {build}\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setattr(devices, "DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.expects_gpu("auto") == expected
