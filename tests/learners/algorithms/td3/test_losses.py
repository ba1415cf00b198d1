"""TD3's targets and loss, worked out on paper."""

from torch import tensor

from paceline.learners.common.continuous_control.critics import (
    clipped_double_q_target,
    critic_loss,
    smoothed_action,
)


def test_the_noise_is_clipped_and_then_the_action():
    action, normal = tensor([[0, 0, 0.75, -0.75]]), tensor([[1.0, -9, 9, -2]])
    assert smoothed_action(action, normal, sigma=0.25, clip=0.5).tolist() == [[0.25, -0.5, 1, -1]]


def test_the_target_takes_the_smaller_critic_for_each_transition():
    next_q = tensor([[4.0, 2], [-8, 4], [9, 9]])
    assert clipped_double_q_target(tensor([1.0, 1, 3]), tensor([0.5, 0.25, 0]), next_q).tolist() == [2, -1, 3]


def test_importance_weights_scale_the_loss_and_not_the_priorities():
    loss, priorities = critic_loss(tensor([[1.0, 4], [0, 2]]), tensor([2.0, 4]), tensor([1, 0.5]))
    assert loss == (5 + 0.5 * 20) / 2
    assert priorities.tolist() == [1.5, 3]
