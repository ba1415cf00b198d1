"""The part of an update that A3C and PPO share. N is T * E, the number of steps in a batch."""

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.data import REWARD_UNIT, Rollout, map_arrays
from paceline.core.recurrence import STATE
from paceline.core.schedules import value_at
from paceline.core.task import Task
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.on_policy.config import OnPolicyConfig
from paceline.learners.common.on_policy.estimators import ESTIMATORS
from paceline.learners.common.on_policy.networks import ActorCriticModel, Assessment
from paceline.learners.common.optim import Adam, minimize
from paceline.learners.common.rewards import RETURN_SIZE, RewardScale, rough_return_size

CRITIC_RANGE = 3  # Values are learned in units that keep the critic's output within about ± this.


def flatten(rollout: Rollout[Tensor]) -> Rollout[Tensor]:
    """Reshapes every tensor from [T, E, ...] to [N, ...]."""
    return map_arrays(lambda tensor: tensor.flatten(0, 1), rollout)


def first_state(rollout: Rollout[Tensor]) -> Tensor | None:
    """Returns the actors' states [E, ...] before the rollout, or None for a feed-forward policy."""
    return rollout.extras[STATE][0] if STATE in rollout.extras else None


def averaging_weights(episode_step: Tensor, mean_validity: Tensor) -> Tensor:
    """Returns weights [N] that take the mean over the rows that are transitions, on all the learners."""
    return (episode_step >= 0) / mean_validity.sum().clamp(min=1e-6)


class ActorCriticLearner(TorchLearner[ActorCriticModel, Rollout[Tensor]]):
    """Estimates advantages and trains the networks. A subclass's `update` supplies the policy loss."""

    def __init__(self, config: OnPolicyConfig, task: Task, seed: int, device: str) -> None:
        super().__init__(seed, device)
        with seeded_initialisation(seed):
            # The model is in eval mode, as it is in the actors. Otherwise a user's dropout or batch
            # statistics would turn policy ratios into noise.
            self.model = ActorCriticModel(config, task).to(device).eval()
        self.model.inputs.start_blank()
        self.rewards = RewardScale(config.normalize_rewards).to(device)
        if self.rewards.enabled:
            self.model.value_scale.fill_(RETURN_SIZE / CRITIC_RANGE)
        self._config = config
        self._entropy_weight = torch.full((), value_at(config.entropy_weight, 0), device=device)
        self._gamma = torch.full((), value_at(config.gamma, 0), device=device)
        actor = nn.ModuleList([self.model.encoder, self.model.policy, self.model.distribution])
        self.optimizer = Adam(actor, config.learning_rate(), 1e-5, config.max_grad_norm)
        critic_lr = config.learning_rate(config.critic_lr_scale)
        critic = nn.ModuleList(filter(None, [self.model.critic, self.model.critic_encoder]))
        self.critic_optimizer = Adam(critic, critic_lr, 1e-5, config.max_grad_norm)

    def prepare(self, group: Rollout[Tensor], env_steps: int) -> None:
        self._entropy_weight.fill_(value_at(self._config.entropy_weight, env_steps))
        discount = self._gamma.fill_(value_at(self._config.gamma, env_steps)).expand_as(group.reward)
        if self.rewards.enabled:
            rescaling = self.rewards.follow(
                group.reward, discount * ~group.terminated, group.episode_step >= 0
            )
            rescaling.preserve(self.in_reward_units()[0])
        elif not self.fitted:
            self.fitted = True
            self.model.value_scale.copy_(
                (rough_return_size(group.reward, discount) / CRITIC_RANGE).clamp(min=1)
            )

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.model.critic.layers[-1].parameters()), []

    def after_group(self, group: Rollout[Tensor]) -> None:
        # The statistics change after the update, so that a batch trains the same policy that collected it.
        self.model.inputs.observe(group.observation, group.episode_step >= 0)

    def acting_arrays(self) -> dict[str, np.ndarray]:
        unit = {REWARD_UNIT: self.rewards.unit.to("cpu", copy=True).numpy()} if self.rewards.enabled else {}
        return super().acting_arrays() | unit

    @torch.no_grad()
    def estimate(self, rollout: Rollout[Tensor], current: Assessment) -> tuple[Tensor, Tensor]:
        """Returns advantages [N] and value targets [N]."""
        return self.estimate_from(rollout, **self.appraise(rollout, current))

    def appraise(self, rollout: Rollout[Tensor], current: Assessment) -> dict[str, Tensor]:
        """Returns all that the estimates need of the networks, each [T, E]."""
        found = {
            "log_prob": current.log_prob,
            "value": current.value,
            "next_value": self._next_values(rollout),
        }
        return {name: tensor.view(rollout.reward.shape) for name, tensor in found.items()}

    def estimate_from(
        self, rollout: Rollout[Tensor], log_prob: Tensor, value: Tensor, next_value: Tensor
    ) -> tuple[Tensor, Tensor]:
        config = self._config
        delta = self.rewards(rollout.reward) + self._gamma * ~rollout.terminated * next_value - value
        goes_on = ~(rollout.terminated | rollout.truncated) * (rollout.episode_step >= 0).float().roll(-1, 0)
        ratio = (log_prob - rollout.extras["log_prob"]).exp()
        estimator = ESTIMATORS[config.estimator]
        lam = 1.0 if config.estimator == "nstep" else config.gae_lambda
        advantage, correction = estimator(delta, goes_on, ratio, self._gamma, lam)
        if config.normalize_advantages:
            # V-trace has weighted each advantage by ρ, so the baseline that is taken from it is weighted too.
            rho = ratio.clamp(max=1) if config.estimator == "vtrace" else torch.ones_like(ratio)
            advantage = self._standardise(advantage, rho, rollout.episode_step >= 0)
        return advantage.flatten(), (value + correction).flatten()

    def assess(self, rollout: Rollout[Tensor]) -> Assessment:
        steps = flatten(rollout)
        return self.model.assess(steps.observation, steps.action, first_state(rollout))

    def _next_values(self, rollout: Rollout[Tensor]) -> Tensor:
        steps = flatten(rollout)
        return self.model.next_values(steps.observation, steps.next_observation, first_state(rollout))

    def mean_validity(self, steps: Rollout[Tensor]) -> Tensor:
        """Returns, for each row, the share of the learners on which it is a transition."""
        return self.peers.average((steps.episode_step >= 0).float())

    def _standardise(self, advantage: Tensor, rho: Tensor, valid: Tensor) -> Tensor:
        """Takes away the mean and divides by the deviation, both over all the learners' transitions."""
        every, every_rho, weight = self.peers.gather(torch.stack([advantage, rho, valid]), -1)
        weight = weight / weight.sum().clamp(min=1)
        baseline = (weight * every).sum() / (weight * every_rho).sum().clamp(min=1e-8)
        deviation = (weight * (every - every_rho * baseline).square()).sum().sqrt()
        return (advantage - rho * baseline) / (deviation + 1e-8)

    def descend(
        self, policy_loss: Tensor, current: Assessment, value_target: Tensor, weight: Tensor
    ) -> dict[str, Tensor]:
        """Takes one step down the whole loss, and returns the metrics."""
        loss, metrics = self.whole_loss(policy_loss, current, value_target, weight)
        return metrics | {"grad_norm": minimize(loss, self.optimizer, self.critic_optimizer)[0]}

    def whole_loss(
        self, policy_loss: Tensor, current: Assessment, value_target: Tensor, weight: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns policy loss + c1 value loss - c2 entropy, and the metrics. All are sums over the rows."""
        config = self._config
        value_loss = weight.dot(((value_target - current.value) / self.model.value_scale).square())
        entropy = weight.dot(current.entropy)
        loss = policy_loss + config.value_weight * value_loss - self._entropy_weight * entropy
        loss = loss + weight.dot(current.bounds_penalty)
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        metrics |= {"value": self.rewards.in_users_units(weight.dot(current.value))}
        return loss, {name: metric.detach() for name, metric in metrics.items()}
