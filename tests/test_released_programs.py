"""A program in the style of the first release's manual, using what today's manual and examples leave out."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import paceline
from paceline import kit
from tests.support.commands import TINY_SETTINGS


class Doors(gym.Env):
    """Only one of three doors is open in each step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {"action_mask": np.int8([1, 0, 0])}

    def step(self, action):
        assert action == self.steps % 3
        self.steps += 1
        info = {"action_mask": np.eye(3, dtype=np.int8)[self.steps % 3]}
        return np.float32([self.steps / 5]), 1.0, self.steps == 5, False, info


@dataclass
class Own(kit.RecurrentAlgorithm):
    action_kinds = ("discrete",)

    on_policy: bool = False

    def defaults(self, task):
        return {"algo.lr": 1e-3}

    def buffer(self):
        return kit.QueueNeeds(None) if self.on_policy else kit.ReplayNeeds(n_step=3)

    def make_policy(self, task):
        return kit.with_memory(Policy(Model(self, task)), self, task)

    def make_learner(self, task, seed, device):
        return Learner(self, task, seed, device)


class Model(nn.Module):
    def __init__(self, config, task):
        super().__init__()
        self.inputs, self.encoder = kit.Inputs(task, True), kit.Encoder(config, task)
        self.head = kit.MLP([self.encoder.width, task.actions])


class Policy(kit.TorchPolicy):
    step = 0  # A subclass may have a counter of this name.

    def best_action(self, inputs):
        return kit.masked(self.model.head(self.model.encoder(inputs)), inputs).argmax(1)

    def explore(self, observation, explorer):
        self.step += 1
        action = self.best_action(self.inputs(observation)).numpy()
        return action, {"after_warm_up": np.ones(len(action))} if self.version else {}


class Learner(kit.TorchLearner):
    def __init__(self, config, task, seed, device):
        super().__init__(seed, device)
        with kit.seeded_initialisation(seed):
            self.model = Model(config, task).to(device)
        self.optimizer = kit.Adam(self.model, config.lr)

    def phase(self):
        return self.updates % 2

    def update(self, batch):
        if isinstance(batch, kit.Rollout):
            inputs = self.model.inputs({name: x.flatten(0, 1) for name, x in batch.observation.items()})
            features, _ = self.model.encoder.unroll(inputs, batch.extras["state"][0])
        else:
            features = self.model.encoder(self.model.inputs(batch.observation))
        self.optimizer.minimize(self.model.head(features).square().mean())
        self.updates += 1
        return kit.Update({"odd": torch.tensor(self.updates % 2.0)})


@pytest.mark.parametrize(("recurrent", "on_policy"), [(None, False), ("gru", False), ("gru", True)])
def test_it_trains_and_plays(tmp_path, recurrent, on_policy):
    settings = TINY_SETTINGS | {
        "algo": Own,
        "algo.recurrent": recurrent,
        "algo.on_policy": on_policy,
        "env.wrappers": ["paceline.envs.wrappers:ActionMask"],
        "eval.every": 100,
        "runtime": "inline",
        "run.dir": tmp_path,
    }
    result = paceline.train(Doors, settings)
    assert (result.eval_return, result.updates > 4) == (5, True)
    agent = paceline.load(result.run_dir, best=True)
    doors = [{"observation": [0], "action_mask": mask} for mask in np.eye(3, dtype=np.int8)]
    assert [agent.act(door, reward=1) for door in doors] == [0, 1, 2]


@dataclass
class Bare(Own):
    def make_policy(self, task):
        return Model(self, task)


def test_a_policy_of_another_class_is_refused_before_anything_starts(tmp_path):
    with pytest.raises(paceline.UsageError, match=r"Bare.make_policy .* class Model.* kit.TorchPolicy"):
        paceline.train(Doors, TINY_SETTINGS | {"algo": Bare, "runtime": "inline", "run.dir": tmp_path})
    assert not (tmp_path / "metrics.jsonl").exists()
