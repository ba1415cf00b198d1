"""A3C's update: policy gradient, value loss and entropy bonus on each batch of rollouts, once."""

from torch import Tensor

from paceline.core.data import Rollout
from paceline.core.protocols import Update
from paceline.learners.common.on_policy.learner import ActorCriticLearner, flatten, weights_of


class A3CLearner(ActorCriticLearner):
    def update(self, rollout: Rollout[Tensor]) -> Update:
        steps = flatten(rollout)
        now, weight = self.model.assess(steps.observation, steps.action), weights_of(steps)
        advantage, value_target = self.estimate(rollout, now)
        policy_loss = -weight.dot(advantage * now.log_prob)
        metrics = self.descend(policy_loss, now, value_target, weight)
        self.updates += 1
        return Update(metrics)
