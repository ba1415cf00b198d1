"""rsl_rl's PPO on the pendulums in torch, with no logging."""

from typing import Any

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from timing import best_rate, make_pendulums, serve


class Pendulums(VecEnv):
    def __init__(self, copies: int, device: str) -> None:
        self.inner, self.num_envs, self.device = make_pendulums(copies, device), copies, device
        self.num_actions, self.max_episode_length, self.cfg = 1, self.inner.max_episode_length, {}
        self.seen, _ = self.inner.reset(seed=0)

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self.seen}, batch_size=[self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        self.seen, reward, terminated, truncated, _ = self.inner.step(actions)
        return self.get_observations(), reward, terminated | truncated, {"time_outs": truncated}


def measure(work: dict[str, Any], seconds: float, device: str = "cpu") -> dict[str, float]:
    network = {"class_name": "MLPModel", "hidden_dims": work["hidden"], "activation": work["activation"]}
    network |= {"obs_normalization": True}
    settings = {
        "num_steps_per_env": work["rollout"],
        "save_interval": 10**9,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": work["epochs"],
            "num_mini_batches": work["minibatches"],
            "schedule": "fixed",
            "use_clipped_value_loss": False,
        },
    }
    runner = OnPolicyRunner(Pendulums(work["copies"], device), settings, device=device)

    def iterate() -> int:
        runner.learn(1)
        return work["copies"] * work["rollout"]

    parameters = sum(p.numel() for model in (runner.alg.actor, runner.alg.critic) for p in model.parameters())
    return {**best_rate([iterate], seconds), "ratio": 1, "parameters": parameters}


if __name__ == "__main__":
    serve(measure)
