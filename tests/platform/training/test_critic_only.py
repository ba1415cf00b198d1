"""Parts in `algo.critic_only` reach every critic, and no policy, whether it trains or is deployed."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import paceline
from paceline.core.errors import UsageError
from paceline.core.task import CRITIC_VECTOR, VECTOR
from paceline.learners.common.tensors import to_tensors
from paceline.platform.cli import main
from paceline.platform.hub.assignment import describe_assignment, worker_plan
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.training.warm_start import warm_start
from tests.support.commands import events
from tests.support.learning import policy_of, random_batch, random_rollout
from tests.support.plans import plan_for

ROBOT = f"env.id={__name__}:Robot"
SMALL = {
    "runtime": "inline",
    "env.id": f"{__name__}:Robot",
    "wandb.mode": "disabled",
    "learner.graph": False,
    "eval.every": None,
    "actors": {"count": 1, "envs": 4},
    "algo": "ppo",
    "algo.hidden": [8],
    "algo.batch_size": 32,
    "run.steps": 64,
}
PARTS = {
    "a_map": spaces.Box(0, 255, (1, 6, 6), np.uint8),
    "camera": spaces.Box(0, 255, (1, 5, 5), np.uint8),
    "critic": spaces.Box(0, 1, (1,)),
    "mode": spaces.Discrete(2),
    "privileged_state": spaces.Box(10, 20, (3,)),
    "state": spaces.Box(-1, 1, (2,)),
}


class Robot(gym.Env):
    def __init__(self, parts=("privileged_state", "state"), discrete=False):
        self.observation_space = spaces.Dict({name: PARTS[name] for name in parts}, seed=0)
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        reward = self.np_random.random()
        return self.observation_space.sample(), reward, reward < 0.2, False, {}


def with_parts(*names):
    return ROBOT, f"env.kwargs.parts=[{','.join(names)}]"


@pytest.mark.parametrize(
    ("arguments", "hidden"),
    [
        (with_parts("privileged_state", "state"), ["privileged_state"]),
        (with_parts("critic", "privileged_state", "state"), ["critic", "privileged_state"]),
        (with_parts("critic", "privileged_state"), []),
        ((ROBOT, "env.leave_out=[state]"), []),
        ((ROBOT, "env.leave_out=[privileged_state]"), []),
        ((ROBOT, "algo.critic_only=[]"), []),
        (("env=pendulum",), []),
    ],
)
def test_a_privileged_part_is_hidden_by_default_if_the_policy_keeps_another(arguments, hidden):
    assert plan_for("algo=sac", *arguments).config.algo.critic_only == hidden


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROBOT, "algo.critic_only=[stat]"), "algo.critic_only names 'stat'"),
        ((ROBOT, "algo.critic_only=[state,privileged_state]"), "take some part out of algo.critic_only"),
        (
            (*with_parts("a_map", "state"), "algo.critic_only=[a_map]", "algo.share_encoder=true"),
            "Set algo.share_encoder=false",
        ),
    ],
)
def test_parts_that_cannot_be_hidden_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        plan_for("algo=ppo", *arguments)


def test_the_policys_fields_are_the_same_with_and_without_the_critics_parts():
    plan = plan_for("algo=sac", *with_parts(*PARTS), "algo.critic_only=[a_map,mode,privileged_state]")
    seen = {name: np.full(part.shape, 1 + i) for i, (name, part) in enumerate(PARTS.items())} | {"mode": 1}
    codecs = plan.codec, plan.rules.without_critic().codec(*plan.spaces)
    whole, deployed = (codec.encode_each([codec.split(seen)]) for codec in codecs)
    assert whole[CRITIC_VECTOR].tolist() == [[0, 1, 5, 5, 5]] and (whole["critic_image0"] == 1).all()
    assert deployed.keys() == {VECTOR, "image0"}
    for encoded in (whole, deployed):
        assert encoded[VECTOR].tolist() == [[3, 6, 6]] and (encoded["image0"] == 2).all()


@pytest.mark.parametrize("part", ["privileged_state", "a_map"])
@pytest.mark.parametrize("algo", ["ppo", "a3c", "td3", "td7", "sac", "flashsac"])
def test_a_hidden_part_changes_the_values_and_not_the_actions(algo, part):
    plan = plan_for(
        f"algo={algo}", *with_parts(part, "state"), f"algo.critic_only=[{part}]", "algo.hidden=[8]"
    )
    config, task, (hidden,) = plan.config.algo, plan.task, plan.task.critic_only
    data = (random_rollout if algo in ("ppo", "a3c") else random_batch)(task, 0)

    def mean_value(observation):
        learner, batch = config.make_learner(task, 0, "cpu"), data._replace(observation=observation)
        batch = to_tensors(batch)
        learner.model.inputs.observe(to_tensors(data.observation))
        metrics = learner.update_in_phase(batch, learner.phase()).metrics
        return float(metrics.get("q", metrics.get("value")))

    assert mean_value(data.observation) != mean_value(
        data.observation | {hidden: 0 * data.observation[hidden]}
    )
    policy, seen = policy_of(config, task), random_batch(task, 0).observation
    assert np.array_equal(policy.act(seen), policy.act({VECTOR: seen[VECTOR]}))


def test_rainbow_neither_sees_nor_stores_a_privileged_part():
    task = plan_for("algo=rainbow", ROBOT, "env.kwargs.discrete=true").task
    assert list(task.parts) == ["state"] and list(task.fields) == [VECTOR]


@pytest.mark.parametrize("memory", ["null", "gru"])
def test_a_critic_with_its_own_encoder_trains_no_layer_of_the_policy(memory):
    plan = plan_for("algo=ppo", *with_parts("camera"), "algo.share_encoder=false", f"algo.recurrent={memory}")
    learner = plan.config.algo.make_learner(plan.task, 0, "cpu")
    seen = {name: torch.ones(2, *field.shape) for name, field in plan.task.fields.items()}
    state = torch.zeros(2, learner.model.encoder.state_size) if memory == "gru" else None
    learner.model.assess(seen, torch.zeros(2, 2), state).value.sum().backward()
    assert all(weight.grad is None for weight in learner.optimizer.trained)
    assert all(weight.grad is not None for weight in learner.critic_optimizer.trained)
    assert len(learner.optimizer.trained + learner.critic_optimizer.trained) == len([*learner.parameters()])


def test_a_deployed_policy_needs_no_hidden_part(tmp_path):
    settings = {"env.kwargs.parts": list(PARTS), "algo.critic_only": ["a_map", "mode", "privileged_state"]}
    folder = paceline.train(None, SMALL | settings | {"run.dir": str(tmp_path / "run")}).run_dir
    assert "Only the critic sees a_map, mode, privileged_state" in events(folder)
    agent, (whole, _) = paceline.load(folder), Robot(PARTS).reset()
    seen = {name: whole[name] for name in ("camera", "critic", "state")}
    assert np.array_equal(agent.act(seen), agent.act(whole | {"privileged_state": np.full(3, np.nan)}))
    with pytest.raises(UsageError, match="has no values"):
        agent.values(whole)

    file = str(tmp_path / "policy.onnx")
    assert main(["export", folder, "--out", file]) == 0
    session = onnxruntime.InferenceSession(file)
    inputs = {f"observation.{name}": part[None] for name, part in seen.items()}
    assert {given.name for given in session.get_inputs()} == inputs.keys()
    assert session.run(None, inputs)[0][0] == pytest.approx(agent.act(seen), abs=1e-6)


def test_a_run_from_before_the_setting_goes_on_with_all_its_parts(tmp_path):
    settings = SMALL | {"run.dir": str(tmp_path), "run.resume": True}
    paceline.train(None, settings | {"algo.critic_only": []})
    for path in tmp_path.glob("checkpoints/*/manifest.json"):
        manifest = json.loads(path.read_text())
        del manifest["config"]["algo"]["critic_only"], manifest["config"]["algo"]["share_encoder"]
        path.write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match="lacks 'privileged_state'"):
        paceline.load(tmp_path).act({"state": [0, 0]})
    with pytest.raises(UsageError, match=r"checkpoint has algo.critic_only=\[\]"):
        paceline.train(None, settings | {"algo.critic_only": ["privileged_state"], "run.steps": 128})
    assert paceline.train(None, settings | {"run.steps": 128}).env_steps >= 128


@pytest.mark.parametrize("hidden", [[], ["state"]])
def test_a_hubs_worker_hides_what_the_hub_hides(hidden):
    hub = plan_for("algo=sac", ROBOT, f"algo.critic_only={hidden}")
    worker = worker_plan(describe_assignment(hub, "run"), {"env": {"id": hub.config.env.id}}, "worker")
    assert worker.config.algo.critic_only == hidden and worker.task == hub.task


def trained_arrays(folder, settings):
    paceline.train(None, SMALL | settings | {"run.dir": str(folder)})
    return Checkpoints(folder, print).latest().read("state")["learner"]["tensors"]


def test_a_warm_start_keeps_the_critics_weights_and_statistics_for_a_part_that_it_hides(tmp_path):
    old = trained_arrays(tmp_path, {"algo.critic_only": []})
    new = warm_start(str(tmp_path), plan_for("algo=ppo", ROBOT)).state["learner"]["tensors"]
    policy, critic = (f"model.{name}.layers.0.weight" for name in ("policy", "critic"))
    assert np.array_equal(new[policy], old[policy][:, 3:])
    assert np.array_equal(new[critic], old[critic][:, [3, 4, 0, 1, 2]])
    assert np.array_equal(new["model.inputs.mean"], old["model.inputs.mean"][3:])
    assert np.array_equal(new["model.inputs.critic.mean"], old["model.inputs.mean"][:3])


def test_a_warm_start_hides_what_the_other_run_hid(tmp_path):
    old = trained_arrays(
        tmp_path,
        {"env.kwargs.parts": ["mode", "state"], "algo.critic_only": ["mode"], "algo.recurrent": "gru"},
    )
    start = warm_start(
        str(tmp_path), plan_for("algo=ppo", *with_parts("critic", "mode", "state"), "algo.recurrent=gru")
    )
    assert start.plan.config.algo.critic_only == ["mode", "critic"]
    key = "model.critic.layers.0.weight"
    assert np.array_equal(start.state["learner"]["tensors"][key], np.pad(old[key], [(0, 0), (0, 1)]))
