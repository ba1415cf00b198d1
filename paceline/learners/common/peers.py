"""The learners that share each update, as the mathematics of one of them sees the others."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from paceline.core.data import Tree


class Peers:
    """A learner's link to all the learners of its run. This base class serves a learner that is alone.

    Every learner must make the same calls in the same order. `PeerLink` describes the last two.
    """

    rank, count = 0, 1

    def average(self, tensor: Tensor) -> Tensor:
        """Replaces a tensor's values with their means over the learners, and returns it."""
        return tensor

    def gather(self, tree: Tree, dim: int) -> Tree:
        """Returns all the learners' tensors, joined along `dim` in the order of their ranks."""
        return tree

    def own_rows(self, draw: Callable[..., Tensor], rows: int, *shape: int) -> Tensor:
        """Draws for the rows of all the learners' shares, and returns this one's, which is every n-th."""
        return draw(rows, self.count, *shape)[:, self.rank]

    def agree(self, holds: bool) -> bool:
        """Returns whether something holds for every learner."""
        return bool(self.minimum(np.array(int(holds))))

    def copy_from_first(self, tensor: Tensor) -> None:
        """Replaces a tensor's values with the first learner's."""

    def minimum(self, values: np.ndarray) -> np.ndarray:
        return values

    def scatter(self, shares: Sequence[bytes]) -> bytes:
        return shares[0] if shares else b""
