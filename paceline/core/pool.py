"""The pool of opponents: earlier weights that travel with the newest, and play the rows that `ROLE` marks.

Among a run's weights, the pool's are named `pool0/name`, `pool1/name` and so on.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from paceline.core.data import Drawn, Observations, State, Weights, select
from paceline.core.nesting import joined, under
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState
from paceline.core.task import ROLE

POOL_SIZE = 8
TURNS = math.lcm(*range(1, POOL_SIZE + 1))  # A pool of any size is back at its start after these.
Arrays = dict[str, np.ndarray]


def without_pool(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if not re.match(r"pool\d+/", name)}


def with_pool_of(other: Weights, own: Weights) -> Weights:
    """Returns `own`, with the opponents of `other` in place of its own."""
    theirs = other.arrays.keys() - without_pool(other.arrays).keys()
    return own._replace(arrays=without_pool(own.arrays) | {name: other.arrays[name] for name in theirs})


class OpponentPool:
    """Weights from evenly spaced updates. A full pool drops every other one, so it always spans the run."""

    def __init__(self) -> None:
        self.weights: list[Arrays] = []
        self.spacing = 1

    def is_due(self, updates: int) -> bool:
        return updates >= len(self.weights) * self.spacing

    def add(self, arrays: Arrays) -> None:
        if len(self.weights) == POOL_SIZE:
            self.weights, self.spacing = self.weights[::2], 2 * self.spacing
        self.weights.append(arrays)

    def arrays(self) -> Arrays:
        return joined({f"pool{i}": arrays for i, arrays in enumerate(self.weights)})

    def state(self) -> State:
        return {"spacing": self.spacing, "weights": {str(i): own for i, own in enumerate(self.weights)}}

    def restore(self, state: State) -> None:
        weights = state["weights"]
        self.spacing, self.weights = state["spacing"], [weights[str(i)] for i in range(len(weights))]


def decide_apart(
    players: np.ndarray,
    decide: Callable[[int, Observations, PolicyState, np.ndarray, Explorer | None], Decision],
    observation: Observations,
    state: PolicyState,
    first: np.ndarray,
    explorer: Explorer | None,
) -> Decision:
    """Has each player decide for the rows that hold its number in `players`, and joins the decisions."""
    if (players == players[0]).all():
        return decide(int(players[0]), observation, state, first, explorer)
    actions, whole = dict[str, np.ndarray](), (dict[str, np.ndarray](), dict[str, np.ndarray]())
    for player in np.unique(players).tolist():
        rows = np.flatnonzero(players == player)
        own = explorer and explorer._replace(ranks=explorer.ranks[rows])
        part = decide(player, select(observation, rows), select(state, rows), first[rows], own)
        for arrays, given in zip((actions, *whole), ({"": part.action}, *part[1:]), strict=True):
            for name, values in given.items():
                if name not in arrays:
                    arrays[name] = np.zeros((len(first), *values.shape[1:]), values.dtype)
                arrays[name][rows] = values
    return Decision(actions[""], *whole)


class PoolPolicy(Policy):
    """Plays with the newest weights, except in rows whose `ROLE` ends in the number of an opponent."""

    def __init__(self, make: Callable[[], Policy]) -> None:
        self._make = make
        self._policies = [make()]
        """The policy with the newest weights, and then the pool's."""

    def load(self, weights: Weights) -> None:
        pool = [arrays for i in range(POOL_SIZE) if (arrays := under(f"pool{i}", weights.arrays))]
        self._policies += [self._make() for _ in pool[len(self._policies) - 1 :]]
        del self._policies[1 + len(pool) :]
        for policy, arrays in zip(self._policies, [weights.arrays, *pool], strict=True):
            policy.load(weights._replace(arrays=arrays))

    def initial_state(self, envs: int) -> PolicyState:
        return self._policies[0].initial_state(envs)

    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        opponent, size = observation[ROLE][:, -1].astype(int), len(self._policies) - 1
        players = (opponent > 0) * (1 + opponent % size) if size else 0 * opponent
        return decide_apart(
            players, lambda i, *rows: self._policies[i].decide(*rows), observation, state, first, explorer
        )

    def prioritize(self, batch: Drawn) -> np.ndarray:
        return self._policies[0].prioritize(batch)
