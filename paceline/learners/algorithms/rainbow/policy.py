"""How Rainbow acts."""

import numpy as np
import torch

from paceline.core.algorithm import linear_schedule
from paceline.core.data import Batch, Observations, map_arrays
from paceline.core.protocols import Explorer
from paceline.core.schedules import value_at
from paceline.core.task import Task
from paceline.learners.algorithms.rainbow.config import RainbowConfig
from paceline.learners.algorithms.rainbow.losses import of_actions
from paceline.learners.algorithms.rainbow.networks import DrawNormal, RainbowModel
from paceline.learners.common.history import mask_of
from paceline.learners.common.inputs import for_each_action
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class RainbowPolicy(TorchPolicy[RainbowModel]):
    """Takes the action of the highest value, and explores with noisy layers, ε-greedily, or both."""

    can_move = True

    def __init__(self, config: RainbowConfig, task: Task) -> None:
        super().__init__(RainbowModel(config, task))
        self._config = config
        self._actions = task.actions

    def best_action(self, inputs: Tensors, normal: DrawNormal | None = None) -> torch.Tensor:
        return self.model.best_action(self.model.network(inputs, normal), inputs)

    def explain_choice(self, inputs: Tensors) -> Tensors:
        values = self.model.rewards.in_users_units(self.model.q_values(self.model.network(inputs)))
        values = values if (mask := mask_of(inputs)) is None else values.where(mask, -torch.inf)
        return {"values": for_each_action(values, self._actions, -torch.inf)}

    @torch.inference_mode()
    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        rng, count = explorer.rng, len(explorer.ranks)
        if self.version == 0:  # The warm-up takes random actions.
            return self._any_allowed(observation, explorer), {}

        def normal(size: int) -> torch.Tensor:  # Each environment gets its own noise.
            return self.to_tensor(rng.standard_normal((count, size), np.float32))

        action = self.best_action(self.inputs(observation), normal).numpy(force=True)
        epsilon = self.epsilon(explorer.ranks)
        if np.any(epsilon):
            action = np.where(rng.random(count) < epsilon, self._any_allowed(observation, explorer), action)
        return action, {}

    def epsilon(self, ranks: np.ndarray) -> np.ndarray | float:
        config = self._config
        if config.actor_epsilons:
            return 0.4 ** (1 + 7 * ranks)  # See Horgan et al. 2018, section 4.1.
        if config.noisy:
            return value_at(config.noisy_epsilon, self.env_steps)
        if isinstance(config.epsilon_end, list) or self._is_inherited:
            return value_at(config.epsilon_end, self.env_steps)
        return linear_schedule(1.0, config.epsilon_end, config.epsilon_steps, self.env_steps)

    @torch.inference_mode()
    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        """Computes priorities as the learner does, with the online network also serving as the target."""
        if self.version == 0 and self.model.rewards.enabled:  # The unit of rewards is not known yet.
            return super().priorities(batch)
        model, data = self.model, map_arrays(self.to_tensor, batch)
        logits = of_actions(model.network(model.inputs(data.observation)), data.action)
        next_inputs = model.inputs(data.next_observation)
        all_next_logits = model.network(next_inputs)
        next_logits = of_actions(all_next_logits, model.best_action(all_next_logits, next_inputs))
        return model.loss(logits, next_logits, data.reward, data.discount)[1].numpy(force=True)

    def _any_allowed(self, observation: Observations, explorer: Explorer) -> np.ndarray:
        if (mask := mask_of(observation)) is None:
            return explorer.rng.integers(self._actions, size=len(explorer.ranks))
        allowed = mask[:, -self._actions :]
        return (allowed + explorer.rng.random(allowed.shape)).argmax(1)
