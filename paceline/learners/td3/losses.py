"""TD3's targets and loss, as pure functions. B is the batch and A the action's dimensions."""

from torch import Tensor


def smoothed_action(action: Tensor, normal: Tensor, sigma: float, clip: float) -> Tensor:
    """Target policy smoothing (eq. 14): action [B, A] plus clipped noise, kept within its bounds."""
    return (action + (sigma * normal).clamp(-clip, clip)).clamp(-1, 1)


def clipped_double_q_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """y = r + γ min(Q1', Q2') (eq. 10). reward and discount [B], next_q [B, 2] -> [B]"""
    return reward + discount * next_q.amin(1)


def critic_loss(q: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of both critics' mean squared errors, and each transition's mean absolute error [B].

    q [B, 2], target and weight [B]
    """
    error = q - target[:, None]
    return (weight * error.square().sum(1)).mean(), error.detach().abs().mean(1)
