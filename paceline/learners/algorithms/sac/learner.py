"""SAC's update: Algorithm 1 of the paper."""

import math

import torch
from torch import Tensor, nn

from paceline.core.data import Batch
from paceline.core.protocols import Update
from paceline.core.schedules import value_at
from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig
from paceline.learners.algorithms.sac.networks import SACModel
from paceline.learners.common.continuous_control.cloning import TD3_BC_STRENGTH, cloning_loss
from paceline.learners.common.continuous_control.critics import (
    Critics,
    clipped_double_q_target,
    critic_loss,
    follow_rewards,
    without_padding,
)
from paceline.learners.common.continuous_control.squashing import squashed_sample
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.rewards import RewardScale
from paceline.learners.common.tensors import Tensors


class SACLearner(TorchLearner[SACModel, Batch[Tensor]]):
    """Trains two soft critics, a stochastic actor and the temperature α in every update."""

    def __init__(self, config: SACConfig, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = SACModel(config, task).to(device)
            self.critics = Critics(config, task).to(device)
        self._temperature = config.initial_temperature
        log_alpha = torch.full((), math.log(value_at(self._temperature or 1.0, 0) or 1.0), device=device)
        # The given α is kept out of checkpoints, because a resumed run may change it.
        self._given_alpha = log_alpha.exp() if config.initial_temperature else None
        self.temperature = nn.ParameterDict({"log": log_alpha})
        self.actor_optimizer = Adam(self.model.actor, config.lr)
        self.critic_optimizer = Adam(self.critics, config.lr)
        self.temperature_optimizer = Adam(self.temperature, config.lr)
        self.target_critics = Target(self.critics, self.critic_optimizer)
        self.rewards = RewardScale(config.normalize_rewards).to(device)
        self._tau, self._learn_temperature = config.tau, config.learn_temperature
        self._learn_temperature &= not isinstance(self._temperature, list)
        self._entropy = -task.actions if config.target_entropy is None else config.target_entropy
        self._target_entropy = torch.full((), float(value_at(self._entropy, 0)), device=device)
        self._cloning = TD3_BC_STRENGTH * (config.cloning_weight or 0)

    def prepare(self, group: Batch[Tensor], env_steps: int) -> None:
        super().prepare(group, env_steps)
        self._target_entropy.fill_(value_at(self._entropy, env_steps))
        if isinstance(self._temperature, list) and self._given_alpha is not None:
            self._given_alpha.fill_(value_at(self._temperature, env_steps))
        if self.rewards.enabled:
            rescaling = follow_rewards(self.rewards, group, self.critics, self.target_critics.network)
            # α is in units of reward too. If the user gave none, it starts at 1 in the first fitted unit.
            kept = rescaling.was_fitted | (self._given_alpha is not None)
            self.temperature["log"].data += rescaling.factor.log() * kept

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        return [*self.critics.outputs(), *self.target_critics.network.outputs()], [self.temperature["log"]]

    def phase(self) -> int:
        return 0

    def update(self, batch: Batch[Tensor]) -> Update[Tensor]:
        state, next_state = self.model.inputs(batch.observation), self.model.inputs(batch.next_observation)
        with torch.no_grad():
            alpha = self._alpha()
            next_action, next_log_prob = self._sample(next_state)
            soft_q = self.target_critics(next_state, next_action) - (alpha * next_log_prob)[:, None]  # eq. 3
            target = clipped_double_q_target(self.rewards(batch.reward), batch.discount, soft_q)

        q = self.critics(state, batch.action)
        loss, priorities = critic_loss(q, target, batch.weight)  # eq. 5
        self.critic_optimizer.minimize(loss)

        action, log_prob = self._sample(state)
        value = self.critics(state, action).amin(1)
        actor_loss = without_padding(alpha * log_prob - value, batch).mean()  # eq. 9
        if self._cloning:
            actor_loss = actor_loss + self._cloning * cloning_loss(action, value, batch, self.peers)
        self.actor_optimizer.minimize(actor_loss)

        excess = without_padding(-log_prob.detach() - self._target_entropy, batch).mean()
        if self._learn_temperature:  # Eq. 18 is descended in log α, so that α stays positive.
            self.temperature_optimizer.minimize(self.temperature["log"] * excess)
        self.target_critics.follow(self._tau)

        entropy = self._target_entropy + excess / batch.weight.sign().mean()
        metrics = {"critic_loss": loss.detach(), "actor_loss": actor_loss.detach(), "entropy": entropy}
        mean_q, temperature = map(self.rewards.in_users_units, (q.detach().mean(), alpha))
        return Update(metrics | {"q": mean_q, "temperature": temperature}, priorities)

    def _alpha(self) -> Tensor:
        if self._learn_temperature or self._given_alpha is None:
            return self.temperature["log"].exp()
        return self.rewards(self._given_alpha)

    def _sample(self, state: Tensors) -> tuple[Tensor, Tensor]:
        mean, log_std = self.model.actor(state)
        return squashed_sample(mean, log_std, self.row_noise(*mean.shape))
