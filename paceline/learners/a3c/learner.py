"""A3C's update: policy gradient, value loss and entropy bonus on each batch of rollouts, once."""

import torch
from torch import Tensor, nn

from paceline.core.algorithm import linear_schedule
from paceline.core.data import Rollout
from paceline.core.protocols import Update
from paceline.core.task import Task
from paceline.learners.a3c.config import A3C
from paceline.learners.a3c.estimators import ESTIMATORS
from paceline.learners.a3c.networks import Model
from paceline.learners.base import TorchLearner, seeded_initialisation
from paceline.learners.inputs import Tensors
from paceline.learners.networks import return_scale
from paceline.learners.optim import Adam, minimize


class A3CLearner(TorchLearner):
    model: Model

    def __init__(self, config: A3C, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            self.model = Model(config, task).to(device)
        actor = nn.ModuleList([self.model.encoder, self.model.policy, self.model.distribution])
        self.optimizer = Adam(actor, config.lr, 1e-5, config.max_grad_norm)
        # The critic sees each step only once, and must learn faster than the policy to keep up with it.
        self.critic_optimizer = Adam(
            self.model.critic, config.lr * config.critic_lr_scale, 1e-5, config.max_grad_norm
        )
        self._estimate = ESTIMATORS[config.estimator]
        self._gamma, self._lambda = config.gamma, config.gae_lambda
        self._value_weight, self._entropy_weight = config.value_weight, config.entropy_weight
        self._normalize_advantages = config.normalize_advantages
        self._initial_lrs = {optimizer: optimizer.lr for optimizer in (self.optimizer, self.critic_optimizer)}
        self._lr_decay_steps = config.lr_decay_steps

    def prepare(self, group: Rollout[Tensor], env_steps: int) -> None:
        self.model.inputs.observe(group.observation, group.episode_step >= 0)
        if self._lr_decay_steps:
            for optimizer, lr in self._initial_lrs.items():
                optimizer.lr = linear_schedule(lr, lr / 20, self._lr_decay_steps, env_steps)
        if not self.fitted:
            self.fitted = True
            # Values are learned in units that keep the critic's output within about ±3.
            discount = torch.full_like(group.reward, self._gamma)
            self.model.value_scale.copy_((return_scale(group.reward, discount) / 3).clamp(min=1))

    def update(self, rollout: Rollout[Tensor]) -> Update:
        model, shape = self.model, rollout.reward.shape
        valid = (rollout.episode_step >= 0).float()
        weight = valid / valid.sum().clamp(min=1)

        features = self._features(rollout.observation)
        outputs, value = model.policy(features), model.value(features).view(shape)
        log_prob = model.distribution.log_prob(outputs, rollout.action.flatten(0, 1)).view(shape)

        with torch.no_grad():
            next_value = model.value(self._features(rollout.next_observation)).view(shape)
            delta = rollout.reward + self._gamma * ~rollout.terminated * next_value - value
            goes_on = ~(rollout.terminated | rollout.truncated) * valid.roll(-1, 0)
            ratio = (log_prob - rollout.extras["log_prob"]).exp()
            advantage, correction = self._estimate(delta, goes_on, ratio, self._gamma, self._lambda)
            value_target = value + correction
            if self._normalize_advantages:
                advantage = advantage - (weight * advantage).sum()
                advantage = advantage / ((weight * advantage.square()).sum().sqrt() + 1e-8)

        policy_loss = -(weight * advantage * log_prob).sum()
        value_loss = (weight * ((value_target - value) / model.value_scale).square()).sum()
        entropy = (weight * model.distribution.entropy(outputs).view(shape)).sum()
        excess = (weight * model.distribution.excess(outputs).view(shape)).sum()
        loss = policy_loss + excess + self._value_weight * value_loss - self._entropy_weight * entropy
        grad_norm, _ = minimize(loss, self.optimizer, self.critic_optimizer)

        self.updates += 1
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        metrics |= {"value": (weight * value).sum(), "grad_norm": grad_norm}
        return Update({name: metric.detach() for name, metric in metrics.items()})

    def _features(self, observation: Tensors) -> Tensor:
        return self.model.encoder(self.model.inputs({k: v.flatten(0, 1) for k, v in observation.items()}))
