"""Lets a policy in the simpler, stateless form serve wherever a `Policy` is needed."""

import numpy as np

from paceline.core.data import Batch, Drawn, Observations, Weights
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState, StatelessPolicy


def as_policy(policy: Policy | StatelessPolicy) -> Policy:
    return policy if isinstance(policy, Policy) else _StatelessAdapter(policy)


class _StatelessAdapter(Policy):
    """Wraps a stateless policy. A base class could clash with a user's own attribute named `step`."""

    def __init__(self, policy: StatelessPolicy) -> None:
        self._policy = policy

    def load(self, weights: Weights) -> None:
        self._policy.load(weights)

    def step(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        if explorer is None:
            return Decision(self._policy.act(observation), {}, state)
        return Decision(*self._policy.explore(observation, explorer), state)

    def priorities(self, batch: Drawn) -> np.ndarray:
        assert isinstance(batch, Batch)
        return self._policy.priorities(batch)
