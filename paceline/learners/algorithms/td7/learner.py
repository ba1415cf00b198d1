"""TD7's update."""

import copy

import torch
from torch import Tensor, nn

from paceline.core.data import Batch
from paceline.core.protocols import Update
from paceline.core.task import Task
from paceline.learners.algorithms.td7.config import TD7Config
from paceline.learners.algorithms.td7.networks import EmbeddingCritics, TD7Model
from paceline.learners.common.continuous_control.cloning import cloning_loss
from paceline.learners.common.continuous_control.critics import clipped_double_q_target, smoothed_action
from paceline.learners.common.continuous_control.squashing import saturation
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.rewards import RewardScale
from paceline.learners.common.tensors import Tensors

CLONING_STRENGTH = 0.1  # This is the paper's λ for offline training.


def loss_adjusted(q: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the sum of both critics' mean Huber losses, and the priorities max(|δ|, 1) [B].

    `q` is [B, 2] and `target` is [B]. Errors over 1 are sampled more often and have a flat gradient, and
    those two effects offset each other, so there are no importance weights (Fujimoto et al. 2020).
    """
    error = (q - target[:, None]).abs()
    huber = torch.where(error < 1, 0.5 * error.square(), error - 0.5)
    return huber.sum(1).mean(), error.detach().amax(1).clamp(min=1)


def copy_weights(source: nn.Module, destination: nn.Module) -> None:
    for new, old in zip(source.state_dict().values(), destination.state_dict().values(), strict=True):
        old.copy_(new)


class TargetRange(nn.Module):
    """Keeps bootstrapped values within the range of earlier targets, to limit the critics' overestimates."""

    seen: Tensor
    allowed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("seen", torch.zeros(2))
        self.register_buffer("allowed", torch.zeros(2))

    def forward(self, value: Tensor) -> Tensor:
        return value.clamp(self.allowed[0], self.allowed[1])

    def include(self, target: Tensor) -> None:
        self.seen.copy_(torch.stack(torch.cat([self.seen, target.nan_to_num(0, 0, 0)]).aminmax()))

    def follow(self) -> None:
        self.allowed.copy_(self.seen)


class TD7Learner(TorchLearner[TD7Model, Batch[Tensor]]):
    """Trains embeddings, and an actor and critics on a fixed copy of them that is up to one period old."""

    def __init__(self, config: TD7Config, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = TD7Model(config, task).to(device)
            self.critics = EmbeddingCritics(config, task).to(device)
        self.embeddings = copy.deepcopy(self.model.embeddings)
        self.target_embeddings = copy.deepcopy(self.model.embeddings.requires_grad_(False).eval())
        self.embedding_optimizer = Adam(self.embeddings, config.lr)
        self.actor_optimizer = Adam(self.model.actor, config.lr)
        self.critic_optimizer = Adam(self.critics, config.lr)
        self.target_actor = Target(self.model.actor, self.actor_optimizer)
        self.target_critics = Target(self.critics, self.critic_optimizer)
        self.target_range = TargetRange().to(device)
        self.rewards = RewardScale(config.normalize_rewards).to(device)
        self._policy_delay, self._target_period = config.policy_delay, config.target_period
        self._sigma, self._clip = config.target_noise, config.target_noise_clip
        self._saturation_weight = config.saturation_weight
        self._cloning = CLONING_STRENGTH * (config.cloning_weight or 0)

    def prepare(self, group: Batch[Tensor], env_steps: int) -> None:
        super().prepare(group, env_steps)
        if self.rewards.enabled:
            self.rewards.follow(group.reward, group.discount).preserve(self.in_reward_units()[0])

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        outputs = [*self.critics.outputs(), *self.target_critics.network.outputs()]
        return [*outputs, *self.target_range.buffers()], []

    def after_group(self, group: Batch[Tensor]) -> None:
        self._pool_target_ranges()

    def phase(self) -> tuple[bool, bool]:
        return self.is_due(self._policy_delay), self.is_due(self._target_period)

    def update(self, batch: Batch[Tensor], phase: tuple[bool, bool]) -> Update[Tensor]:
        trains_actor, moves_targets = phase
        state, next_state = self.model.inputs(batch.observation), self.model.inputs(batch.next_observation)
        with torch.no_grad():
            next_zs = self.embeddings.zs(next_state)
        predicted_zs = self.embeddings.zsa(self.embeddings.zs(state), batch.action)
        embedding_loss = (predicted_zs - next_zs).square().mean()
        self.embedding_optimizer.minimize(embedding_loss)

        fixed, target = self.model.embeddings, self._target(batch, next_state)
        zs = fixed.zs(state)
        q = self.critics(state, batch.action, zs, fixed.zsa(zs, batch.action))
        critic_loss, priorities = loss_adjusted(q, target)
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"embedding_loss": embedding_loss.detach(), "critic_loss": critic_loss.detach()}
        metrics["q"] = self.rewards.in_users_units(q.detach().mean())

        if trains_actor:
            action = (u := self.model.actor.unsquashed(state, zs)).tanh()
            value = self.critics(state, action, zs, fixed.zsa(zs, action))
            actor_loss = self._saturation_weight * saturation(u).mean() - value.mean()
            if self._cloning:
                actor_loss = actor_loss + self._cloning * cloning_loss(action, value, batch, self.peers)
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss.detach()
        if moves_targets:
            self._pool_target_ranges()
            for follower in (self.target_actor, self.target_critics, self.target_range):
                follower.follow()
            copy_weights(fixed, self.target_embeddings)
            copy_weights(self.embeddings, fixed)
        return Update(metrics, priorities)

    def _pool_target_ranges(self) -> None:
        self.target_range.include(self.peers.gather(self.target_range.seen, 0))

    @torch.no_grad()
    def _target(self, batch: Batch[Tensor], next_state: Tensors) -> Tensor:
        """Returns the critics' target [B], from the embeddings that the target networks were trained on."""
        zs, normal = self.target_embeddings.zs(next_state), self.row_noise(*batch.action.shape)
        action = smoothed_action(self.target_actor(next_state, zs), normal, self._sigma, self._clip)
        next_q = self.target_critics(next_state, action, zs, self.target_embeddings.zsa(zs, action))
        target = clipped_double_q_target(
            self.rewards(batch.reward), batch.discount, self.target_range(next_q)
        )
        self.target_range.include(target)
        return target
