"""How Rainbow acts."""

import numpy as np
import torch

from paceline.core.algorithm import linear_schedule
from paceline.core.data import Batch, Observations
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.base import TorchPolicy, to_tensors
from paceline.learners.rainbow.config import Rainbow
from paceline.learners.rainbow.losses import of_actions
from paceline.learners.rainbow.networks import Model, Normal


class RainbowPolicy(TorchPolicy):
    model: Model

    def __init__(self, config: Rainbow, task: Task) -> None:
        super().__init__(Model(config, task))
        self._config = config
        self._actions = task.actions

    def act(self, observation: Observations) -> np.ndarray:
        return self._greedy(observation, None)

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        rng, count = explorer.rng, len(explorer.ranks)
        if self.version == 0:  # warm-up
            return rng.integers(self._actions, size=count), {}
        action = self._greedy(
            observation, lambda size: torch.from_numpy(rng.standard_normal((count, size), np.float32))
        )
        epsilon = self.epsilon(explorer.ranks)
        if np.any(epsilon):
            action = np.where(rng.random(count) < epsilon, rng.integers(self._actions, size=count), action)
        return action, {}

    def epsilon(self, ranks: np.ndarray) -> np.ndarray | float:
        config = self._config
        if config.actor_epsilons:
            return 0.4 ** (1 + 7 * ranks)  # Horgan et al. 2018, section 4.1
        if config.noisy:
            return 0.0
        return linear_schedule(1.0, config.epsilon_end, config.epsilon_steps, self.env_steps)

    @torch.inference_mode()
    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        """The learner's measure, with the one network an actor has in both roles."""
        model, data = self.model, to_tensors(batch)
        logits = of_actions(model.network(model.inputs(data.observation)), data.action)
        following = model.network(model.inputs(data.next_observation))
        next_logits = of_actions(following, model.q_values(following).argmax(1))
        return model.loss(logits, next_logits, data.reward, data.discount)[1].numpy()

    @torch.inference_mode()
    def _greedy(self, observation: Observations, normal: Normal | None) -> np.ndarray:
        return self.model.q_values(self.model.network(self.inputs(observation), normal)).numpy().argmax(1)
