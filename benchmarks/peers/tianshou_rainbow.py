"""Tianshou's Rainbow, on CartPole or on Atari, in a bare loop with no trainer or logger around it."""

from typing import Any

import gymnasium as gym
from tianshou.algorithm import RainbowDQN
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import NoisyLinear
from tianshou.utils.torch_utils import policy_within_training_step
from timing import best_rate, serve


def atari(work: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    import ale_py  # noqa: F401
    from tianshou.env.atari.atari_network import RainbowNet
    from tianshou.env.atari.atari_wrapper import frame_stack_buffer_options, wrap_deepmind

    envs = DummyVectorEnv([lambda: wrap_deepmind(gym.make(work["env"], frameskip=1))] * 8)
    network = RainbowNet(c=4, h=84, w=84, action_shape=[envs.action_space[0].n], num_atoms=work["atoms"])
    return envs, network, frame_stack_buffer_options(4)


def cartpole(work: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    shared, width = work["hidden"]
    stream = {"hidden_sizes": [width], "linear_layer": NoisyLinear}
    network = Net(
        state_shape=4,
        action_shape=2,
        hidden_sizes=[shared],
        softmax=True,
        num_atoms=work["atoms"],
        dueling_param=(stream, dict(stream)),
    )
    return DummyVectorEnv([lambda: gym.make(work["env"])] * 32), network, {}


def measure(work: dict[str, Any], seconds: float) -> dict[str, float]:
    envs, network, storage = (atari if work["env"].startswith("ALE") else cartpole)(work)
    algorithm = RainbowDQN(
        policy=C51Policy(network, envs.action_space[0], num_atoms=work["atoms"]),
        optim=AdamOptimizerFactory(lr=1e-4),
        n_step_return_horizon=work["n_step"],
        target_update_freq=2000,
    )
    buffer = PrioritizedVectorReplayBuffer(work["capacity"], len(envs), alpha=0.5, beta=0.4, **storage)
    collector = Collector(algorithm, envs, buffer, exploration_noise=True)
    collector.collect(n_step=work["warmup"] // len(envs) * len(envs), random=True, reset_before_collect=True)

    def step() -> int:
        samples = 2 * len(envs) * work["ratio"]
        with policy_within_training_step(algorithm.policy):
            collector.collect(n_step=2 * len(envs))
            for _ in range(samples // work["batch"]):
                algorithm.update(buffer, work["batch"])
        return samples

    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    return {**best_rate([step], seconds), "ratio": work["ratio"], "parameters": parameters}


if __name__ == "__main__":
    serve(measure)
