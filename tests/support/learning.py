"""Small learners with every setting spelt out, random batches, and parts for reference updates."""

from dataclasses import replace

import numpy as np
import torch

from paceline.core.data import Batch, Rollout, Weights, map_arrays
from paceline.core.protocols import Explorer
from paceline.core.task import MASK, VECTOR, Field, Task
from paceline.learners.algorithms.a3c.builder import A3C
from paceline.learners.algorithms.flashsac.builder import FlashSAC
from paceline.learners.algorithms.ppo.builder import PPO
from paceline.learners.algorithms.rainbow.builder import Rainbow
from paceline.learners.algorithms.sac.builder import SAC
from paceline.learners.algorithms.td3.builder import TD3
from paceline.learners.algorithms.td7.builder import TD7
from paceline.learners.execution.trainer import Trainer

DISCRETE = Task({VECTOR: Field((4,), "float32")}, 3, True)
CONTINUOUS = Task({VECTOR: Field((4,), "float32")}, 2, False)
MASKED = Task({**DISCRETE.fields, MASK: Field((3,), "uint8")}, 3, True)
COMMON = {"lr": 0.01, "gamma": 0.9, "batch_size": 16, "hidden": [8, 6], "normalize_observations": False}
COMMON |= {"normalize_rewards": False}


def rainbow(**changes):
    switches = dict.fromkeys(["categorical", "dueling", "noisy", "double", "prioritized"], True)
    options = dict.fromkeys(["actor_epsilons", "actor_priorities", "whole_episodes"], False)
    values = {"n_step": 3, "atoms": 5, "v_min": -2.0, "v_max": 2.0, "noise_sigma": 0.5}
    updates = {"target_period": 3, "adam_eps": 1e-3, "max_grad_norm": None}
    schedules = {"priority_exponent": 0.5, "beta_steps": 100, "epsilon_end": 0.1, "epsilon_steps": 100}
    schedules |= {"noisy_epsilon": 0.0}
    return Rainbow(**COMMON | switches | options | values | updates | schedules | changes)


def td3(**changes):
    noise = {"exploration_noise": 0.1, "target_noise": 0.8, "target_noise_clip": 0.9}
    return TD3(**COMMON | noise | {"tau": 0.3, "policy_delay": 2} | changes)


def td7(**changes):
    noise = {"exploration_noise": 0.1, "target_noise": 0.8, "target_noise_clip": 0.9}
    return TD7(**COMMON | noise | {"target_period": 3, "policy_delay": 3} | changes)


def sac(**changes):
    return SAC(**COMMON | {"tau": 0.3, "initial_temperature": 0.4} | changes)


class SteadyFlashSAC(FlashSAC):
    """Batch normalisation cancels some gradients, and Adam's usual ε would turn their rounding into steps."""

    def make_learner(self, *arguments):
        learner = super().make_learner(*arguments)
        learner.actor_optimizer._eps = learner.critic_optimizer._eps = 1e-3
        return learner


def flashsac(**changes):
    return SteadyFlashSAC(**COMMON | {"tau": 0.3, "n_step": 1} | changes)


def ppo(**changes):
    return _on_policy(PPO, {"estimator": "gae", "clip": 0.2, "epochs": 2, "minibatches": 2} | changes)


def a3c(**changes):
    return _on_policy(A3C, changes)


def _on_policy(algorithm, changes):
    loss = {"estimator": "vtrace", "gae_lambda": 0.7, "entropy_weight": 0.1, "value_weight": 0.5}
    rest = {
        "critic_lr_scale": 1,
        "normalize_advantages": False,
        "initial_std": 0.5,
        "max_grad_norm": None,
        "lr_decay_steps": None,
    }
    return algorithm(**COMMON | loss | rest | changes)


def _observations(rng, task, shape):
    observations = {
        name: rng.normal(size=(*shape, *task.stacked_shape(name))).astype(np.float32)
        if field.dtype == "float32"
        else rng.integers(256, size=(*shape, *task.stacked_shape(name)), dtype=np.uint8)
        for name, field in task.fields.items()
    }
    if MASK in observations:  # About half of the actions are allowed, and always at least one.
        draws = observations[MASK]
        observations[MASK] = ((draws >= 128) | (draws == draws.max(-1, keepdims=True))).astype(np.uint8)
    return observations


def _steps(rng, task, shape):
    """Returns observations, actions, rewards and next observations."""
    if task.discrete:
        action = rng.integers(task.actions, size=shape)
    else:
        action = rng.uniform(-1, 1, (*shape, task.actions)).astype(np.float32)
    reward = rng.normal(size=shape).astype(np.float32)
    observation = _observations(rng, task, shape)
    if MASK in observation:
        action = (observation[MASK] + rng.random(observation[MASK].shape)).argmax(-1)
    return observation, action, reward, _observations(rng, task, shape)


def random_batch(task, seed, size=16):
    rng = np.random.default_rng(seed)
    observation, action, reward, following = _steps(rng, task, (size,))
    discount = rng.choice(np.float32([0, 0.9, 0.729]), size)
    return Batch(observation, action, reward, discount, following, rng.uniform(0.1, 1, size).astype("f4"))


def random_rollout(task, seed, shape=(6, 4)):
    """Returns a rollout with terminations, truncations, rows that are no transition, and policy lag."""
    rng = np.random.default_rng(seed)
    observation, action, reward, following = _steps(rng, task, shape)
    terminated, truncated, invalid = rng.random((3, *shape)) < 0.15
    extras = {"log_prob": rng.normal(-1.3, 0.6, shape).astype(np.float32)}
    return Rollout(observation, action, extras, reward, following, terminated, truncated, -1 * invalid)


def policy_of(config, task, learner=None, version=1, env_steps=0):
    policy, learner = config.make_policy(task), learner or config.make_learner(task, 0, "cpu")
    policy.load(Weights(learner.acting_arrays(), version, env_steps))
    return policy


def explore(policy, count, ranks=0.0):
    """Returns what the policy does in `count` environments that all show the same observation."""
    explorer = Explorer(np.random.default_rng(0), np.full(count, ranks))
    return policy.explore(same_observation(count), explorer)


def same_observation(count):
    return {VECTOR: np.tile(np.float32([1, -1, 0.5, 2]), (count, 1))}


def parameters_of(module):
    """Returns copies of the parameters, by name, for a reference implementation to train."""
    return {name: value.detach().clone().requires_grad_() for name, value in module.named_parameters()}


def mlp(parameters, name, x):
    for i in range(3):
        x = torch.relu(x) if i else x
        x = x @ parameters[f"{name}.layers.{i}.weight"].T + parameters[f"{name}.layers.{i}.bias"]
    return x


def both_q(critics, state, action):
    """Yields each critic's values, computed on their own from its slice of the stacked layers."""
    for which in range(2):
        x = torch.cat([state, action], 1)
        for i in range(3):
            x = (torch.relu(x) if i else x) @ critics[f"weights.{i}"][which] + critics[f"biases.{i}"][which]
        yield x[:, 0]


def descend(optimizer, loss, max_norm=None):
    optimizer.zero_grad()
    loss.backward()
    for group in optimizer.param_groups if max_norm else []:
        norm = torch.nn.utils.clip_grad_norm_(group["params"], max_norm)
        assert norm > max_norm, "clipping must have work to do"
    optimizer.step()


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, atol=2e-5, rtol=1e-4, check_dtype=False)


def with_images(task):
    return replace(task, fields={**task.fields, "image0": Field((1, 6, 6), "uint8", 1 / 255)})


class Case:
    """An algorithm with a task and data to suit it."""

    def __init__(self, make_config, task, make_batch):
        self.make_config, self.task, self.make_batch = make_config, task, make_batch

    def trainer(self, seed=0, device="cpu", graph=False, bf16=False, compiling=None, **changes):
        learner = self.make_config(**changes).make_learner(self.task, seed, device)
        return Trainer(learner, device, graph=graph, compiling=compiling, bf16=bf16)

    def group(self, *seeds, reward_scale=1):
        group = map_arrays(lambda *arrays: np.stack(arrays), *(self.make_batch(self.task, s) for s in seeds))
        return group._replace(reward=group.reward * reward_scale)


def tensors(trainer):
    return trainer.learner.state()["tensors"]
