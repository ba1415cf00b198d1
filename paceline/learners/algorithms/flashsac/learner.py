"""FlashSAC's update."""

import math

import torch
from torch import Tensor, nn

from paceline.core.data import Batch
from paceline.core.protocols import Update
from paceline.core.task import Task
from paceline.learners.algorithms.flashsac.config import FlashSACConfig
from paceline.learners.algorithms.flashsac.layers import project_weights
from paceline.learners.algorithms.flashsac.networks import ATOMS, DistributionalCritics, FlashSACModel
from paceline.learners.algorithms.flashsac.returns import LARGEST_RETURN, AtomScale, target_distribution
from paceline.learners.common.continuous_control.cloning import TD3_BC_STRENGTH, cloning_loss
from paceline.learners.common.continuous_control.critics import without_padding
from paceline.learners.common.continuous_control.squashing import squashed_sample
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.tensors import Tensors

FIRST_TEMPERATURE = 0.01
ENTROPY_PER_DIMENSION = 0.5 * math.log(math.tau * math.e * 0.15**2)  # That of a Gaussian with σ = 0.15.
POLICY_DELAY = 2


class FlashSACLearner(TorchLearner[FlashSACModel, Batch[Tensor]]):
    """Trains two distributional critics in every update, and the actor and α in every second one."""

    def __init__(self, config: FlashSACConfig, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = FlashSACModel(config, task).to(device)
            self.critics = DistributionalCritics(config, task).to(device)
        self.temperature = nn.ParameterDict(
            {"log": torch.full((), math.log(FIRST_TEMPERATURE), device=device)}
        )
        self.actor_optimizer = Adam(self.model.actor, config.lr, constraint=project_weights)
        self.critic_optimizer = Adam(self.critics, config.lr, constraint=project_weights)
        self.temperature_optimizer = Adam(self.temperature, config.lr)
        self.target_critics = Target(self.critics, self.critic_optimizer)
        self.rewards = AtomScale(config.normalize_rewards).to(device)
        self._atoms = torch.linspace(-LARGEST_RETURN, LARGEST_RETURN, ATOMS, device=device)
        self._tau, self._target_entropy = config.tau, ENTROPY_PER_DIMENSION * task.actions
        self._cloning = TD3_BC_STRENGTH * (config.cloning_weight or 0)

    def prepare(self, group: Batch[Tensor], env_steps: int) -> None:
        super().prepare(group, env_steps)
        if self.rewards.enabled:
            self.rewards.widen(group.reward, group.discount)

    def phase(self) -> bool:
        return self.is_due(POLICY_DELAY)

    def update(self, batch: Batch[Tensor], phase: bool) -> Update[Tensor]:
        state, next_state = self.model.inputs(batch.observation), self.model.inputs(batch.next_observation)
        metrics = self._train_actor(batch, state, next_state) if phase else {}

        # Both halves pass together, so that Q(s, a) and its target are normalised by the same rows.
        with torch.no_grad():
            alpha = self.temperature["log"].exp()
            next_action, next_log_prob = self._sample(*self.model.actor([next_state]))
            pairs = [(state, batch.action), (next_state, next_action)]
            next_logits = self.target_critics(pairs[::-1], self.peers)
            reward, bonus = self.rewards(batch.reward), -alpha * next_log_prob
            target = target_distribution(next_logits, reward, batch.discount, bonus, self._atoms)

        logits = self.critics(pairs, self.peers)
        loss = -(batch.weight * (target * logits.log_softmax(2)).sum(2)).mean()
        self.critic_optimizer.minimize(loss)
        self.target_critics.follow(self._tau)  # The targets never read their running statistics.

        q, temperature = map(self.rewards.in_users_units, (self._mean(logits.detach()).mean(), alpha))
        return Update(metrics | {"critic_loss": loss.detach(), "q": q, "temperature": temperature})

    def _train_actor(self, batch: Batch[Tensor], state: Tensors, next_state: Tensors) -> Tensors:
        action, log_prob = self._sample(*self.model.actor([state, next_state], self.peers))
        value, alpha = self._mean(self.critics([(state, action)])).amin(0), self.temperature["log"].exp()
        loss = without_padding(alpha.detach() * log_prob - value, batch).mean()
        if self._cloning:
            loss = loss + self._cloning * cloning_loss(action, value, batch, self.peers)
        self.actor_optimizer.minimize(loss)

        entropy = -log_prob.detach()
        self.temperature_optimizer.minimize(
            alpha * without_padding(entropy - self._target_entropy, batch).mean()
        )
        return {"actor_loss": loss.detach(), "entropy": entropy.mean()}

    def _mean(self, logits: Tensor) -> Tensor:
        return (logits.softmax(2) * self._atoms).sum(2)

    def _sample(self, mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_sample(mean, log_std, self.row_noise(*mean.shape))
