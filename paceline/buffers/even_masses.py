"""What uniform replay has in place of a sum tree, which spares its process the Numba compiler."""

import numpy as np

from paceline.buffers.storage import Storage


class EvenMasses:
    """Gives every stored transition a mass of 1, and draws as a `SumTree` of those masses would."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.masses = np.broadcast_to(1.0, storage.capacity)

    @property
    def total(self) -> float:
        return float(self._storage.size)

    def set(self, leaves: np.ndarray, masses: np.ndarray) -> None:
        """Does nothing, because the storage knows which slots are in use."""

    def find(self, draws: np.ndarray) -> np.ndarray:
        size, capacity = self._storage.size, self._storage.capacity
        ranks, oldest = np.minimum(draws.astype(np.int64), size - 1), self._storage.first_key % capacity
        wrapped = max(0, oldest + size - capacity)
        return np.where(ranks < wrapped, ranks, ranks - wrapped + oldest)
