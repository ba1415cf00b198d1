"""The algorithms of Stable-Baselines3, and those of SBX, which has the same interface."""

import importlib
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from timing import best_rate, serve


def learn(model: Any, steps: int, ratio: int) -> int:
    before = model.num_timesteps
    model.learn(steps, reset_num_timesteps=False, log_interval=None)
    return (model.num_timesteps - before) * ratio


def off_policy(algorithm: Any, work: dict[str, Any]) -> Any:
    """Makes a group of updates at a time, which SBX fuses into one compiled call."""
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


def on_policy(algorithm: Any, work: dict[str, Any], envs: int) -> Any:
    layers = {"net_arch": work["hidden"], "activation_fn": torch.nn.ReLU}
    if algorithm.__module__.startswith("sbx"):
        layers["activation_fn"] = importlib.import_module("flax.linen").relu
    passes = {}
    if "epochs" in work:
        passes = {"n_epochs": work["epochs"], "batch_size": work["batch"] // work["minibatches"]}
    policy = "MlpLstmPolicy" if "lstm" in work else "MlpPolicy"
    if "lstm" in work:
        layers |= {"lstm_hidden_size": work["lstm"], "shared_lstm": True, "enable_critic_lstm": False}
    vector = make_vec_env(work["env"], envs)
    model = algorithm(policy, vector, n_steps=work["batch"] // envs, policy_kwargs=layers, **passes)
    model.set_logger(Logger(None, []))
    return model


def count_parameters(model: Any) -> int:
    """Counts the trained parameters, SAC's temperature included."""
    if not type(model).__module__.startswith("sbx"):
        trained = [p.numel() for name, p in model.policy.named_parameters() if "target" not in name]
    else:
        import jax

        states = [getattr(model.policy, f"{part}_state", None) for part in ("actor", "qf", "vf")]
        trained = [array.size for array in jax.tree.leaves([state.params for state in states if state])]
    return sum(trained) + (type(model).__name__ == "SAC")


def measure(library: str, name: str, work: dict[str, Any], seconds: float) -> dict[str, float]:
    algorithm = getattr(importlib.import_module(library), name)
    if "vector_sizes" in work:
        models, steps, ratio = [on_policy(algorithm, work, n) for n in work["vector_sizes"]], work["batch"], 1
    else:
        models, steps, ratio = [off_policy(algorithm, work)], work["group"], work["batch"]
    result = best_rate([partial(learn, model, steps, ratio) for model in models], seconds)
    return {**result, "ratio": ratio, "parameters": count_parameters(models[0])}


if __name__ == "__main__":
    serve(measure)
