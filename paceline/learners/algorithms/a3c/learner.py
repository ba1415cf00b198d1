"""A3C's update: policy gradient, value loss and entropy bonus on each batch of rollouts, once."""

from torch import Tensor

from paceline.core.data import Rollout
from paceline.core.protocols import Update
from paceline.learners.common.on_policy.learner import ActorCriticLearner, averaging_weights, flatten


class A3CLearner(ActorCriticLearner):
    """Takes one policy-gradient step on each batch of rollouts."""

    def phase(self) -> int:
        return 0

    def update(self, rollout: Rollout[Tensor]) -> Update[Tensor]:
        steps = flatten(rollout)
        current = self.assess(rollout)
        weight = averaging_weights(steps.episode_step, self.mean_validity(steps))
        advantage, value_target = self.estimate(rollout, current)
        policy_loss = -weight.dot(advantage * current.log_prob)
        metrics = self.descend(policy_loss, current, value_target, weight)
        return Update(metrics)
