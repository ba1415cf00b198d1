"""A compiled sum tree for sampling in proportion to priority."""

import numba
import numpy as np

FANOUT = 8  # Eight float64 children fill one cache line, so a million leaves cost seven reads.


@numba.njit(cache=True)
def _set(nodes: np.ndarray, starts: np.ndarray, leaves: np.ndarray, masses: np.ndarray) -> None:
    for i in range(len(leaves)):
        nodes[starts[-1] + leaves[i]] = masses[i]
    index = leaves.copy()
    for level in range(len(starts) - 1, 0, -1):
        for i in range(len(index)):
            index[i] //= FANOUT
            if i and index[i] == index[i - 1]:
                continue
            # Each node is summed afresh from its children, so rounding errors cannot build up.
            first = starts[level] + index[i] * FANOUT
            total = 0.0
            for child in range(FANOUT):
                total += nodes[first + child]
            nodes[starts[level - 1] + index[i]] = total


@numba.njit(cache=True)
def _find(nodes: np.ndarray, starts: np.ndarray, draws: np.ndarray) -> np.ndarray:
    index = np.zeros(len(draws), np.int64)
    left, edges = draws.copy(), np.zeros(FANOUT)
    # All draws descend one level at a time, so that their cache misses overlap.
    for level in range(1, len(starts)):
        for i in range(len(draws)):
            first = starts[level] + index[i] * FANOUT
            chosen, before, draw = 0, 0.0, left[i]
            for child in range(FANOUT - 1):  # This loop avoids branches, which would be mispredicted.
                before += nodes[np.uint64(first + child)]
                edges[child + 1] = before
                chosen += before <= draw
            left[i] = draw - edges[chosen]
            # If rounding carried the draw past the end, it takes the last leaf that has mass.
            while chosen and nodes[first + chosen] == 0.0:
                chosen -= 1
                left[i] = np.inf
            index[i] = index[i] * FANOUT + chosen
    return index


class SumTree:
    """A tree in which each node is the sum of its children, so that leaves can be drawn by their mass."""

    def __init__(self, capacity: int) -> None:
        sizes = [capacity]
        while len(sizes) == 1 or sizes[0] > 1:
            sizes.insert(0, -(-sizes[0] // FANOUT))
        padded = [-(-size // FANOUT) * FANOUT for size in sizes]
        self._starts = np.cumsum([0, *padded[:-1]])
        self._nodes = np.zeros(sum(padded))
        self.masses = self._nodes[self._starts[-1] :][:capacity]
        self.set(np.zeros(1), np.zeros(1))  # This loads the compiled code ahead of a worker's first call.

    @property
    def total(self) -> float:
        return float(self._nodes[0])

    def set(self, leaves: np.ndarray, masses: np.ndarray) -> None:
        _set(self._nodes, self._starts, np.array(leaves, np.int64), np.array(masses, np.float64))

    def find(self, draws: np.ndarray) -> np.ndarray:
        """Returns the leaf that holds each draw from [0, total]. The tree must not be empty."""
        return _find(self._nodes, self._starts, draws)
