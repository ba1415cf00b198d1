"""The behaviour-cloning term, with which an actor can be trained on a dataset alone."""

from torch import Tensor

from paceline.core.data import Batch
from paceline.learners.common.continuous_control.critics import without_padding
from paceline.learners.common.peers import Peers

TD3_BC_STRENGTH = 1 / 2.5  # Fujimoto and Gu 2021 weigh Q by 2.5 / mean|Q| against the distance.


def cloning_loss(action: Tensor, q: Tensor, batch: Batch[Tensor], peers: Peers) -> Tensor:
    """Returns mean|Q| (π(s) - a)², so that its share of the actor's loss does not depend on the unit of Q.

    `action` [B, dimensions] is the actor's, and `q` [B, ...] holds the critics' values of it.
    """
    size = peers.average(q.detach().abs().mean())
    return size * without_padding((action - batch.action).square().mean(1), batch).mean()
