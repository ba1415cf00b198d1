"""Stable-Baselines3 until an evaluation reaches a score, with the RL Baselines3 Zoo's settings."""

import time
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from timing import serve

ZOO: dict[str, tuple[Any, int, dict[str, Any]]] = {
    "Pendulum-v1": (
        TD3,
        20_000,
        {
            "gamma": 0.98,
            "buffer_size": 200_000,
            "learning_starts": 1_000,  # the Zoo's 10,000 would only delay it
            "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
            "learning_rate": 1e-3,
            "policy_kwargs": {"net_arch": [400, 300]},
        },
    ),
    "LunarLander-v3": (
        DQN,
        100_000,
        {
            "learning_rate": 6.3e-4,
            "batch_size": 128,
            "buffer_size": 50_000,
            "learning_starts": 0,
            "target_update_interval": 250,
            "train_freq": 4,
            "gradient_steps": -1,
            "exploration_fraction": 0.12,
            "exploration_final_eps": 0.1,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
}


class UntilScore(BaseCallback):
    def __init__(self, env: str, seed: int, target: float, every: int, deadline: float) -> None:
        super().__init__()
        self.envs = make_vec_env(env, 10, seed=1000 + seed)
        self.target, self.every, self.deadline = target, every, deadline
        self.reached = False

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0 and self.num_timesteps > self.model.learning_starts:
            self.reached = bool(evaluate_policy(self.model, self.envs, 10)[0] >= self.target)
        return not self.reached and time.time() < self.deadline


def measure(env: str, seed: int, threads: int, started: float, limit: float, **goal: Any) -> dict[str, float]:
    torch.set_num_threads(threads)
    algorithm, steps, settings = ZOO[env]
    schedule = UntilScore(env, seed, deadline=started + limit, **goal)
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings).learn(steps, schedule)
    return {"seconds": time.time() - started, "steps": model.num_timesteps, "reached": schedule.reached}


if __name__ == "__main__":
    serve(measure)
