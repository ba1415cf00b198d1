"""TD3's update: Algorithm 1 of the paper."""

import torch
from torch import Tensor

from paceline.core.data import Batch
from paceline.core.protocols import Update
from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config
from paceline.learners.algorithms.td3.networks import TD3Model
from paceline.learners.common.continuous_control.cloning import TD3_BC_STRENGTH, cloning_loss
from paceline.learners.common.continuous_control.critics import (
    Critics,
    clipped_double_q_target,
    critic_loss,
    follow_rewards,
    smoothed_action,
    without_padding,
)
from paceline.learners.common.continuous_control.squashing import saturation
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.rewards import RewardScale


class TD3Learner(TorchLearner[TD3Model, Batch[Tensor]]):
    """Trains two critics in every update, and the actor and the target networks at a slower pace."""

    def __init__(self, config: TD3Config, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = TD3Model(config, task).to(device)
            self.critics = Critics(config, task).to(device)
        self.actor_optimizer = Adam(self.model.actor, config.lr)
        self.critic_optimizer = Adam(self.critics, config.lr)
        self.target_actor = Target(self.model.actor, self.actor_optimizer)
        self.target_critics = Target(self.critics, self.critic_optimizer)
        self.rewards = RewardScale(config.normalize_rewards).to(device)
        self._tau, self._policy_delay = config.tau, config.policy_delay
        self._sigma, self._clip = config.target_noise, config.target_noise_clip
        self._saturation_weight = config.saturation_weight
        self._cloning = TD3_BC_STRENGTH * (config.cloning_weight or 0)

    def prepare(self, group: Batch[Tensor], env_steps: int) -> None:
        super().prepare(group, env_steps)
        if self.rewards.enabled:
            follow_rewards(self.rewards, group, self.critics, self.target_critics.network)

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        return [*self.critics.outputs(), *self.target_critics.network.outputs()], []

    def phase(self) -> bool:
        """Returns whether the coming update also trains the actor and moves the target networks."""
        return self.is_due(self._policy_delay)

    def update(self, batch: Batch[Tensor], phase: bool) -> Update[Tensor]:
        state, next_state = self.model.inputs(batch.observation), self.model.inputs(batch.next_observation)
        with torch.no_grad():
            normal = self.row_noise(*batch.action.shape)
            next_action = smoothed_action(self.target_actor(next_state), normal, self._sigma, self._clip)
            next_q = self.target_critics(next_state, next_action)
            target = clipped_double_q_target(self.rewards(batch.reward), batch.discount, next_q)

        q = self.critics(state, batch.action)
        loss, priorities = critic_loss(q, target, batch.weight)
        self.critic_optimizer.minimize(loss)
        metrics = {"critic_loss": loss.detach(), "q": self.rewards.in_users_units(q.detach().mean())}

        if phase:  # t mod d = 0
            action = (u := self.model.actor.unsquashed(state)).tanh()
            value = self.critics.first(state, action)
            actor_loss = without_padding(self._saturation_weight * saturation(u) - value, batch).mean()
            if self._cloning:
                actor_loss = actor_loss + self._cloning * cloning_loss(action, value, batch, self.peers)
            self.actor_optimizer.minimize(actor_loss)
            self.target_actor.follow(self._tau)
            self.target_critics.follow(self._tau)
            metrics["actor_loss"] = actor_loss.detach()
        return Update(metrics, priorities)
