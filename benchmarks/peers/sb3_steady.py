"""Stable-Baselines3's TD3 and A2C, and SBX's TD3, which has the same interface."""

from functools import partial
from typing import Any

import torch
from stable_baselines3 import A2C, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from timing import best_rate, serve


def learn(model: Any, steps: int, ratio: int) -> int:
    before = model.num_timesteps
    model.learn(steps, reset_num_timesteps=False, log_interval=None)
    return (model.num_timesteps - before) * ratio


def td3(algorithm: Any, work: dict[str, Any]) -> Any:
    """A group of updates at a time, which SBX fuses into one compiled call."""
    model = algorithm(
        "MlpPolicy",
        make_vec_env(work["env"], 8),
        batch_size=work["batch"],
        learning_starts=work["warmup"],
        train_freq=work["group"] // 8,
        gradient_steps=work["group"],
        policy_kwargs={"net_arch": work["hidden"]},
    )
    model.set_logger(Logger(None, []))
    learn(model, work["warmup"] + work["group"], 1)
    return model


def a2c(work: dict[str, Any], envs: int) -> A2C:
    layers = {"net_arch": work["hidden"], "activation_fn": torch.nn.ReLU}
    model = A2C(
        "MlpPolicy", make_vec_env(work["env"], envs), n_steps=work["batch"] // envs, policy_kwargs=layers
    )
    model.set_logger(Logger(None, []))
    return model


def measure(name: str, work: dict[str, Any], seconds: float) -> dict[str, float]:
    if name == "a2c":
        models = [a2c(work, envs) for envs in (128, 512)]
        result = best_rate([partial(learn, model, work["batch"], 1) for model in models], seconds)
        return {**result, "ratio": 1, "parameters": sum(p.numel() for p in models[0].policy.parameters())}
    if name == "sbx":
        import jax
        import sbx

        model = td3(sbx.TD3, work)
        trained = jax.tree.leaves([model.policy.actor_state.params, model.policy.qf_state.params])
        parameters = sum(array.size for array in trained)
    else:
        model = td3(TD3, work)
        parameters = sum(p.numel() for p in [*model.actor.parameters(), *model.critic.parameters()])
    result = best_rate([partial(learn, model, work["group"], work["batch"])], seconds)
    return {**result, "ratio": work["batch"], "parameters": parameters}


if __name__ == "__main__":
    serve(measure)
