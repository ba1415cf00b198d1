"""A whole algorithm from outside the package: Munchausen DQN (Vieillard et al. 2020), on Ray.

python examples/munchausen.py
cd examples && paceline train algo=munchausen:Munchausen algo.temperature=0.05
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

import paceline
from paceline import kit


@dataclass
class Munchausen(kit.RecurrentAlgorithm):
    """Each field becomes a setting, `algo.<field>`. The base class adds `algo.recurrent`."""

    action_kinds = ("discrete",)

    temperature: float = 0.03
    bonus: float = 0.9
    tau: float = 0.05
    epsilon: float = 0.1

    def defaults(self, task: kit.Task) -> dict:
        return {"algo.lr": 1e-3, "replay.ratio": 16, "replay.warmup": 1000, "learner.group": 32}

    def buffer(self) -> kit.ReplayNeeds:
        return kit.ReplayNeeds(n_step=3)

    def make_policy(self, task: kit.Task) -> "Policy":
        return Policy(self, task)

    def make_learner(self, task: kit.Task, seed: int, device: str) -> "Learner":
        return Learner(self, task, seed, device)


class Model(nn.Module):
    """What travels from the learner to the actors."""

    def __init__(self, config: Munchausen, task: kit.Task) -> None:
        super().__init__()
        self.inputs = kit.Inputs(task, config.normalize_observations)
        encoder = kit.Encoder(config, task)
        self.q = nn.Sequential(encoder, kit.MLP([encoder.width, *config.hidden, task.actions]))


class Policy(kit.TorchPolicy):
    def __init__(self, config: Munchausen, task: kit.Task) -> None:
        super().__init__(Model(config, task))
        self.epsilon, self.actions = config.epsilon, task.actions

    def best_action(self, inputs: dict[str, Tensor]) -> Tensor:
        return kit.masked(self.model.q(inputs), inputs).argmax(1)

    def explore(self, observation: dict[str, np.ndarray], explorer: kit.Explorer) -> tuple:
        inputs, rng, count = self.inputs(observation), explorer.rng, len(explorer.ranks)
        anything = kit.masked(torch.from_numpy(rng.random((count, self.actions))), inputs).argmax(1)
        epsilon = self.epsilon if self.version else 1.0  # version 0 is the warm-up
        return np.where(rng.random(count) < epsilon, anything, self.best_action(inputs)), {}


class Learner(kit.TorchLearner):
    def __init__(self, config: Munchausen, task: kit.Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        self.config = config
        with kit.seeded_initialisation(seed):
            self.model = Model(config, task).to(device)
        self.optimizer = kit.Adam(self.model.q, config.lr)
        self.target = kit.Target(self.model.q, self.optimizer)

    def phase(self) -> int:
        """Every update runs the same operations, so Paceline may record or compile it."""
        return 0

    def update(self, batch: kit.Batch) -> kit.Update:
        config, taken = self.config, batch.action[:, None]
        state, next_state = self.model.inputs(batch.observation), self.model.inputs(batch.next_observation)
        with torch.no_grad():
            logits, next_logits = (
                kit.masked(self.target(s), s) / config.temperature for s in (state, next_state)
            )
            log_policy = config.temperature * logits.log_softmax(1).gather(1, taken).squeeze(1)
            soft_value = config.temperature * next_logits.logsumexp(1)
            target = batch.reward + config.bonus * log_policy.clamp(min=-1) + batch.discount * soft_value
        error = self.model.q(state).gather(1, taken).squeeze(1) - target
        loss = (batch.weight * error.square()).mean()
        self.optimizer.minimize(loss)
        self.target.follow(config.tau)
        return kit.Update({"loss": loss.detach()})


if __name__ == "__main__":
    result = paceline.train("CartPole-v1", {"algo": Munchausen, "eval.every": 2000, "run.target_return": 150})
    print(f"Mean return {result.eval_return:.0f} after {result.env_steps:,} steps.")
