"""How the policy-gradient algorithms act."""

import numpy as np
import torch

from paceline.core.data import REWARD_UNIT, Observations, Weights
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.common.inputs import FORBIDDEN, for_each_action
from paceline.learners.common.on_policy.config import OnPolicyConfig
from paceline.learners.common.on_policy.distributions import Random
from paceline.learners.common.on_policy.networks import ActorCriticModel
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class StochasticPolicy(TorchPolicy[ActorCriticModel]):
    """Explores by sampling from the policy's distribution, and otherwise takes its mode."""

    can_move = True

    def __init__(self, config: OnPolicyConfig, task: Task) -> None:
        super().__init__(ActorCriticModel(config, task))
        # A deployed policy has neither the critic's parts nor, once memory has taken it in, the observation.
        self._has_values = not task.critic_only and (config.share_encoder or not config.recurrent)
        self._choices = list(task.branches or (task.actions,) * task.discrete)
        self._unit: np.ndarray | float | None = None if config.normalize_rewards else 1.0

    def load(self, weights: Weights) -> None:
        super().load(weights)
        self._unit = weights.arrays.get(REWARD_UNIT, self._unit)

    def explain_choice(self, inputs: Tensors) -> Tensors:
        found = {}
        if self._unit is not None and self._has_values:  # A hub's weights lack the unit.
            found["values"] = self.model.value_of(self.model.encoder(inputs), inputs) * float(self._unit)
        if self._choices:
            outputs = self.model.outputs(inputs)[:, : sum(self._choices)]
            logits = for_each_action(outputs, sum(self._choices), FORBIDDEN).split(self._choices, 1)
            found["probabilities"] = torch.cat([branch.softmax(1) for branch in logits], 1)
        return found

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.distribution.mode(self.model.outputs(inputs))

    @torch.inference_mode()
    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        action, extras = self.explore_on_device(self.inputs(observation), len(explorer.ranks), explorer.rng)
        return action.numpy(force=True), {name: tensor.numpy(force=True) for name, tensor in extras.items()}

    def explore_on_device(self, inputs: Tensors, rows: int, rng: Random) -> tuple[torch.Tensor, Tensors]:
        outputs, distribution = self.model.outputs(inputs), self.model.distribution
        action = distribution.sample(outputs, rng)
        return action, {"log_prob": distribution.log_prob(outputs, action)}
