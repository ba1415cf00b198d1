"""RLlib's DQN as Rainbow on CartPole."""

import logging
import time
from typing import Any

import ray
import torch
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.utils.from_config import from_config
from ray.rllib.utils.replay_buffers import ReplayBuffer
from timing import serve


class OldStackDQN(DQN):
    """RLlib 2.61 turns the buffer's name into a class, then searches it as a string, and so cannot start."""

    def _create_local_replay_buffer_if_necessary(self, config: DQNConfig) -> ReplayBuffer:
        return from_config(ReplayBuffer, config["replay_buffer_config"])


def configure(work: dict[str, Any]) -> DQNConfig:
    shared, stream = work["hidden"]
    replay = {
        "type": "MultiAgentPrioritizedReplayBuffer",
        "capacity": work["capacity"],
        "prioritized_replay_alpha": 0.5,
        "prioritized_replay_beta": 0.4,
        "prioritized_replay_eps": 1e-6,
    }
    return (
        DQNConfig(OldStackDQN)
        .api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        .environment(work["env"])
        # It samples and trains in turn, so remote runners only add calls. 64 updates follow each rollout.
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8, rollout_fragment_length=32)
        .reporting(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=1)
        .debugging(seed=0, log_level="ERROR", log_sys_usage=False)
        .training(
            n_step=work["n_step"],
            num_atoms=work["atoms"],
            dueling=True,
            double_q=True,
            noisy=True,
            num_steps_sampled_before_learning_starts=work["warmup"],
            training_intensity=work["ratio"],
            model={"fcnet_hiddens": [shared], "fcnet_activation": "relu", "vf_share_layers": True},
            hiddens=[stream],
            train_batch_size=work["batch"],
            replay_buffer_config=replay,
        )
    )


def counters(result: dict[str, Any]) -> tuple[float, float]:
    """Environment steps and samples trained, since the start."""
    return result["counters"]["num_env_steps_sampled"], result["counters"].get("num_env_steps_trained", 0)


def measure(work: dict[str, Any], seconds: float) -> dict[str, float]:
    torch.set_num_threads(1)  # faster than two for this network
    algorithm = configure(work).build_algo()
    while not (first := counters(algorithm.train()))[1]:
        pass
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        last = counters(algorithm.train())
    elapsed, steps, samples = time.perf_counter() - started, last[0] - first[0], last[1] - first[1]
    # Those that the optimiser has stepped, which leaves out target copies and unused heads.
    parameters = sum(p.numel() for p, state in algorithm.get_policy()._optimizers[0].state.items() if state)
    algorithm.stop()
    return {"rate": samples / elapsed, "ratio": samples / steps, "parameters": parameters}


if __name__ == "__main__":
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
    serve(measure)
