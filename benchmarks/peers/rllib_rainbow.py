"""RLlib's DQN as Rainbow on CartPole. Takes its settings as JSON and prints its result as JSON."""

import json
import logging
import sys
import time
from typing import Any

import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.utils.from_config import from_config
from ray.rllib.utils.replay_buffers import ReplayBuffer


class OldStackDQN(DQN):
    """RLlib 2.61 turns the buffer's name into a class, then searches it as a string, and so cannot start."""

    def _create_local_replay_buffer_if_necessary(self, config: DQNConfig) -> ReplayBuffer:
        return from_config(ReplayBuffer, config["replay_buffer_config"])


def configure(work: dict[str, Any], tuning: dict[str, Any]) -> DQNConfig:
    new_stack, runners = tuning["stack"] == "new", tuning["runners"]
    shared, stream = work["hidden"]
    config = (
        DQNConfig(DQN if new_stack else OldStackDQN)
        .api_stack(enable_rl_module_and_learner=new_stack, enable_env_runner_and_connector_v2=new_stack)
        .environment(work["env"])
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=tuning["envs"],
            rollout_fragment_length=tuning["rollout"],
        )
        .reporting(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=1)
        .debugging(seed=0, log_level="ERROR", log_sys_usage=False)
        .training(
            n_step=work["n_step"],
            num_atoms=work["atoms"],
            dueling=True,
            double_q=True,
            noisy=work["noisy"],
            num_steps_sampled_before_learning_starts=work["warmup"],
            # RLlib counts the local runner as sampling even when only the remote ones do.
            training_intensity=work["ratio"] * max(1, runners) / (runners + 1),
        )
    )
    if new_stack:
        replay = {"type": "PrioritizedEpisodeReplayBuffer", "alpha": 0.5, "beta": 0.4}
        layers = {"fcnet_hiddens": [shared], "head_fcnet_hiddens": [stream], "fcnet_activation": "relu"}
        config.rl_module(model_config=layers).training(train_batch_size_per_learner=work["batch"])
    else:
        replay = {
            "type": "MultiAgentPrioritizedReplayBuffer",
            "prioritized_replay_alpha": 0.5,
            "prioritized_replay_beta": 0.4,
            "prioritized_replay_eps": 1e-6,
        }
        layers = {"fcnet_hiddens": [shared], "fcnet_activation": "relu", "vf_share_layers": True}
        config.training(model=layers, hiddens=[stream], train_batch_size=work["batch"])
    return config.training(replay_buffer_config={**replay, "capacity": work["capacity"]})


def counters(result: dict[str, Any]) -> tuple[float, float]:
    """Environment steps and samples trained, since the start."""
    if "counters" in result:
        return result["counters"]["num_env_steps_sampled"], result["counters"].get("num_env_steps_trained", 0)
    trained = result.get("learners", {}).get("default_policy", {}).get("num_module_steps_trained_lifetime", 0)
    return result["env_runners"]["num_env_steps_sampled_lifetime"], trained


def trained_parameters(algorithm: Algorithm) -> int:
    """Those that the optimiser has stepped, which leaves out target copies and unused heads."""
    if algorithm.config.enable_rl_module_and_learner:
        optimizer = algorithm.learner_group._learner.get_optimizer()
    else:
        optimizer = algorithm.get_policy()._optimizers[0]
    return sum(parameter.numel() for parameter, state in optimizer.state.items() if state)


def measure(work: dict[str, Any], tuning: dict[str, Any], seconds: float) -> dict[str, float]:
    torch.set_num_threads(tuning["threads"])
    torch.set_flush_denormal(True)  # as Paceline does: Adam's moments otherwise slow the CPU down
    algorithm = configure(work, tuning).build_algo()
    while not counters(algorithm.train())[1]:
        pass
    first_steps, first_samples = counters(algorithm.train())
    started = time.perf_counter()
    while True:
        steps, samples = counters(algorithm.train())
        if (elapsed := time.perf_counter() - started) >= seconds:
            break
    parameters = trained_parameters(algorithm)
    algorithm.stop()
    return {
        "rate": float(samples - first_samples) / elapsed,
        "ratio": float(samples - first_samples) / float(steps - first_steps),
        "parameters": parameters,
    }


if __name__ == "__main__":
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
    result = measure(**json.loads(sys.argv[1]))
    ray.shutdown()
    print(json.dumps(result))
