"""Rainbow's update."""

import numpy as np
import torch
from torch import Tensor

from paceline.core.data import Batch
from paceline.core.protocols import Update
from paceline.core.task import Task
from paceline.learners.algorithms.rainbow.config import RainbowConfig
from paceline.learners.algorithms.rainbow.losses import margin_loss, of_actions
from paceline.learners.algorithms.rainbow.networks import PAPER_SUPPORT, SUPPORT_MARGIN, RainbowModel
from paceline.learners.common.inputs import masked
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.rewards import rough_return_size


class RainbowLearner(TorchLearner[RainbowModel, Batch[Tensor]]):
    """Trains a Q-network towards n-step targets from a target network that is copied periodically."""

    def __init__(self, config: RainbowConfig, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = RainbowModel(config, task).to(device)
        self.optimizer = Adam(self.model.network, config.lr, config.adam_eps, config.max_grad_norm)
        self.target = Target(self.model.network, self.optimizer)
        self._double, self._cloning = config.double, config.cloning_weight
        self._target_period = config.target_period
        self._fit_support = not config.categorical or config.v_min is None

    def prepare(self, group: Batch[Tensor], env_steps: int) -> None:
        super().prepare(group, env_steps)
        if self.model.rewards.enabled:
            rescaling = self.model.rewards.follow(group.reward, group.discount)
            rescaling.preserve(self.in_reward_units()[0])
        elif self._fit_support and not self.fitted:
            self.fitted = True
            edge = SUPPORT_MARGIN * rough_return_size(group.reward, group.discount)
            self.model.support *= (edge / PAPER_SUPPORT).clamp(min=1)

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        outputs = [*self.model.network.outputs(), *self.target.network.outputs()]
        return [] if self.model.categorical else outputs, []

    def load_shared(self, arrays: dict[str, np.ndarray]) -> None:
        """Keeps a support that the settings fix, whatever another run's was."""
        super().load_shared({n: a for n, a in arrays.items() if self._fit_support or n != "model.support"})

    def phase(self) -> bool:
        """Returns whether the coming update ends with a copy to the target network."""
        return self.is_due(self._target_period)

    def update(self, batch: Batch[Tensor], phase: bool) -> Update[Tensor]:
        model, online = self.model, self.model.network
        with torch.no_grad():
            next_inputs = model.inputs(batch.next_observation)
            target_logits = self.target(next_inputs, self.noise)
            chooser = online(next_inputs, self.noise) if self._double else target_logits
            next_logits = of_actions(target_logits, model.best_action(chooser, next_inputs))

        inputs = model.inputs(batch.observation)
        all_logits = online(inputs, self.noise)
        logits = of_actions(all_logits, batch.action)
        losses, priorities = model.loss(logits, next_logits, batch.reward, batch.discount)
        if self._cloning:
            values = masked(model.q_values(all_logits), inputs)
            losses = losses + self._cloning * margin_loss(values, batch.action)
        loss = (batch.weight * losses).mean()
        grad_norm = self.optimizer.minimize(loss)

        if phase:
            self.target.follow()
        q = model.rewards.in_users_units(model.q_values(logits.detach()).mean())
        metrics = {"loss": loss.detach(), "q": q, "grad_norm": grad_norm}
        if model.categorical:
            metrics["beyond_support"] = model.beyond_support(next_logits, batch.reward, batch.discount)
        return Update(metrics, priorities)
