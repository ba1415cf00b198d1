"""skrl's PPO on the pendulums in torch. The loop is its trainer's, without the timers and the logging."""

from itertools import pairwise
from typing import Any

import torch
from skrl.agents.torch.ppo import PPO
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from timing import best_rate, make_pendulums, serve
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU}


def network(work: dict[str, Any]) -> nn.Module:
    layers = [nn.Linear(*sizes) for sizes in pairwise([3, *work["hidden"], 1])]
    hidden = [part for layer in layers[:-1] for part in (layer, ACTIVATIONS[work["activation"]]())]
    return nn.Sequential(*hidden, layers[-1])


class Actor(GaussianMixin, Model):
    def __init__(self, work: dict[str, Any], **spaces: Any) -> None:
        Model.__init__(self, **spaces)
        GaussianMixin.__init__(self)
        self.net, self.log_std = network(work), nn.Parameter(torch.zeros(1))

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.net(inputs["observations"]), {"log_std": self.log_std}


class Critic(DeterministicMixin, Model):
    def __init__(self, work: dict[str, Any], **spaces: Any) -> None:
        Model.__init__(self, **spaces)
        DeterministicMixin.__init__(self)
        self.net = network(work)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.net(inputs["observations"]), {}


def measure(work: dict[str, Any], seconds: float, device: str = "cpu") -> dict[str, float]:
    envs = make_pendulums(work["copies"], device)
    spaces = {"observation_space": envs.single_observation_space, "action_space": envs.single_action_space}
    models = {"policy": Actor(work, **spaces, device=device), "value": Critic(work, **spaces, device=device)}
    settings = {
        "rollouts": work["rollout"],
        "learning_epochs": work["epochs"],
        "mini_batches": work["minibatches"],
        "value_clip": 0,
        "observation_preprocessor": RunningStandardScaler,
        "observation_preprocessor_kwargs": {"size": 3, "device": device},
        "experiment": {"write_interval": 0, "checkpoint_interval": 0},
    }
    memory = RandomMemory(memory_size=work["rollout"], num_envs=work["copies"], device=device)
    agent = PPO(models=models, memory=memory, **spaces, device=device, cfg=settings)
    agent.init()
    agent.enable_training_mode(True)
    seen, clock = envs.reset(seed=0)[0], {"timestep": 0, "timesteps": 10**9}

    def iterate() -> int:
        nonlocal seen
        for _ in range(work["rollout"]):
            with torch.no_grad():
                actions, _ = agent.act(seen, None, **clock)
                following, *outcome, info = envs.step(actions)
                columns = dict(zip(("rewards", "terminated", "truncated"), outcome, strict=True))
                agent.record_transition(
                    observations=seen, states=None, actions=actions, next_observations=following,
                    next_states=None, infos=info, **{key: c[:, None] for key, c in columns.items()}, **clock,
                )  # fmt: skip
            agent.post_interaction(**clock)
            seen = following
        return work["copies"] * work["rollout"]

    parameters = sum(p.numel() for model in models.values() for p in model.parameters())
    return {**best_rate([iterate], seconds), "ratio": 1, "parameters": parameters}


if __name__ == "__main__":
    serve(measure)
