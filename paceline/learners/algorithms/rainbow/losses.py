"""Rainbow's losses, as pure functions. B is the batch and Z the atoms."""

import torch
from torch import Tensor
from torch.nn import functional

from paceline.learners.common.atoms import project

RESCALING_SLOPE = 1e-3
CLONING_MARGIN = 0.8


def categorical_loss(
    logits: Tensor, next_logits: Tensor, reward: Tensor, discount: Tensor, support: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the cross-entropy [B] and the KL divergence [B] from the projected n-step target.

    This is eq. 3 of Hessel et al. 2018. `logits` [B, Z] are those of the action taken, and `next_logits`
    [B, Z] those of the bootstrap action. `reward` and `discount` are [B].
    """
    target = project(reward[:, None].addcmul(discount[:, None], support), next_logits.softmax(1), support)
    cross_entropy = functional.cross_entropy(logits, target, reduction="none")
    negative_entropy = (target * target.clamp(min=1e-30).log_()).sum(1)
    return cross_entropy, (cross_entropy.detach() + negative_entropy).clamp_(min=0)


def huber_td_loss(q: Tensor, next_q: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the Huber loss and the size of the n-step TD error (Mnih et al. 2015). Every tensor is [B]."""
    target = reward + discount * next_q
    return functional.huber_loss(q, target, reduction="none"), (target - q.detach()).abs()


def rescale(value: Tensor) -> Tensor:
    """Returns h(x) = sign(x) (√(|x| + 1) - 1) + ε x (Pohlen et al. 2018)."""
    return value / ((value.abs() + 1).sqrt() + 1) + RESCALING_SLOPE * value


def unscale(rescaled: Tensor) -> Tensor:
    """Returns h⁻¹(y). The root of its quadratic is written so that no two near numbers are subtracted."""
    slope, size = 1 + 2 * RESCALING_SLOPE, rescaled.abs()
    root = 2 * size / (slope + (slope**2 + 4 * RESCALING_SLOPE * size).sqrt())  # √(|x| + 1) - 1
    return rescaled.sign() * root * (root + 2)


def rescaled_td_loss(q: Tensor, next_q: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
    """Returns ½ δ² and |δ| for the target h(r + γⁿ h⁻¹(Q')) (Kapturowski et al. 2019). Tensors are [B]."""
    error = rescale(reward + discount * unscale(next_q)) - q
    return 0.5 * error.square(), error.detach().abs()


def of_actions(logits: Tensor, action: Tensor) -> Tensor:
    """Picks the logits [B, Z] of each row's action [B] out of those of all actions [B, actions, Z]."""
    return logits.gather(1, action.view(-1, 1, 1).expand(-1, 1, logits.shape[2])).squeeze(1)


def margin_loss(q: Tensor, action: Tensor) -> Tensor:
    """Returns max_a [Q(a) + l(a)] - Q(recorded) [B], where l is the margin for any other action.

    This is J_E of Hester et al. 2018. `q` is [B, actions], and `action` [B] is the recorded one.
    """
    others = torch.arange(q.shape[1], device=q.device) != action[:, None]
    return (q + CLONING_MARGIN * others).amax(1) - q.gather(1, action[:, None]).squeeze(1)
