"""PPO's update: one iteration of the paper's Algorithm 1, all its epochs included."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from paceline.core.data import Rollout, map_arrays
from paceline.core.protocols import Update
from paceline.learners.algorithms.ppo.config import PPOConfig
from paceline.learners.common.on_policy.learner import ActorCriticLearner, averaging_weights, flatten


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Returns min(r A, clip(r, 1 - ε, 1 + ε) A) for each step (eq. 7)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class _Minibatch(NamedTuple):
    steps: Rollout[Tensor]
    advantage: Tensor
    target: Tensor


class PPOLearner(ActorCriticLearner):
    """Descends the clipped objective on shuffled minibatches, for several epochs of each batch."""

    _config: PPOConfig

    def update(self, rollout: Rollout[Tensor]) -> Update[Tensor]:
        # The parts are captured one by one, as a whole update may have hundreds of optimiser steps.
        config, steps = self._config, flatten(rollout)
        data = _Minibatch(steps._replace(next_observation={}), **self.capture(self._targets, rollout))

        metrics = []
        for _ in range(config.epochs):
            for index in self.noise(len(steps.reward)).argsort().tensor_split(config.minibatches):
                minibatch = map_arrays(partial(torch.index_select, dim=0, index=index), data)
                metrics.append(self.capture(self._step, minibatch))
        self.updates += 1
        return Update(map_arrays(lambda *values: torch.stack(values).mean(), *metrics))

    @torch.no_grad()
    def _targets(self, rollout: Rollout[Tensor]) -> dict[str, Tensor]:
        steps = flatten(rollout)
        advantage, target = self.estimate(rollout, self.model.assess(steps.observation, steps.action))
        return {"advantage": advantage, "target": target}

    def _step(self, minibatch: _Minibatch) -> dict[str, Tensor]:
        steps, advantage, target = minibatch
        current, weight = self.model.assess(steps.observation, steps.action), averaging_weights(steps)
        # The ratio is taken against the policy that acted, so that clipping also bounds the effect of lag.
        log_ratio = current.log_prob - steps.extras["log_prob"]
        policy_loss = -weight.dot(clipped_objective(log_ratio.exp(), advantage, self._config.clip))
        kl = weight.dot(log_ratio.detach().expm1() - log_ratio.detach())
        return self.descend(policy_loss, current, target, weight) | {"kl": kl}
