"""FlashSAC's distributions of returns: their unit and their targets. B is the batch and Z the atoms."""

import torch
from torch import Tensor

from paceline.learners.common.atoms import project
from paceline.learners.common.rewards import RewardScale

LARGEST_RETURN = 5.0  # The atoms span ± this, in the unit of `AtomScale`.
LONGER_EPISODES = 10  # A policy's episodes are expected to last at most this many times as long as replay's.


def largest_return(reward: Tensor, discount: Tensor) -> Tensor:
    """Estimates the largest magnitude of a discounted return, from transitions in any order.

    The recipe measures this along episodes, which a learner that samples replay never sees. The best policy's
    steady reward is taken to be twice the rewards' root mean square, or the largest if that is less.
    """
    ongoing = discount > 0
    count, on_the_way = ongoing.sum().clamp(min=1), reward.abs() * ongoing
    steady = torch.minimum(2 * torch.linalg.vector_norm(on_the_way) / count.sqrt(), on_the_way.max())
    decay = torch.maximum(((1 - discount) * ongoing).sum() / count, (1 - discount).mean() / LONGER_EPISODES)
    return steady / decay.clamp(min=1e-3) + reward.abs().max()


class AtomScale(RewardScale):
    """Divides rewards by a unit in which the largest return so far reaches the last atom."""

    def widen(self, reward: Tensor, discount: Tensor) -> None:
        wanted = (largest_return(reward, discount) / LARGEST_RETURN).nan_to_num(0, posinf=0)
        self.largest_unit.copy_(torch.maximum(self.largest_unit, wanted))
        self.unit.copy_(self.largest_unit.where(self.largest_unit > 0, self.unit))


def target_distribution(
    next_logits: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor, atoms: Tensor
) -> Tensor:
    """Returns the distribution [B, Z] of r + γⁿ (z + bonus), with z from the critic whose mean is the lower.

    `next_logits` is [2, B, Z], `atoms` is [Z], and the others are [B]. The bonus is -α log π.
    """
    first, second = next_logits.softmax(2)
    lower = first.where(((first - second) * atoms).sum(1, keepdim=True) <= 0, second)
    return project(reward[:, None] + discount[:, None] * (atoms + bonus[:, None]), lower, atoms)
