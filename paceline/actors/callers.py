"""One step of a policy for several callers at once, each of which is in an episode of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline.actors.acting import Acting, ActingState
from paceline.core.data import Observations, concatenate, select
from paceline.core.protocols import Decision, Explorer
from paceline.envs.actions import ActionCodec

CallersStep = tuple[Observations, float | None, ActingState]
"""A caller's encoded frame, the reward of its action before if that is known, and its state."""


class Stepped(NamedTuple):
    """What the networks saw and chose, with a row for each caller."""

    seen: Observations
    decision: Decision
    state: ActingState

    def actions(self, codec: ActionCodec) -> list[Any]:
        """Returns the environment's own actions, with None where the network has overflowed."""
        action, extras, memory = self.decision
        floats = [array for array in (action, *extras.values(), *memory.values()) if array.dtype.kind == "f"]
        if all(np.count_nonzero(np.isfinite(array)) == array.size for array in floats):
            return list(codec.decode_each(action))
        decoded = codec.decode_each(np.nan_to_num(action, posinf=0, neginf=0))
        return [
            own if all(np.isfinite(a[i]).all() for a in floats) else None for i, own in enumerate(decoded)
        ]

    def state_of(self, row: int) -> ActingState:
        """Returns a copy, since a view would keep the whole batch alive."""
        return self.state if len(self.state.begun) == 1 else select(self.state, np.array([row]))


def step_callers(acting: Acting, steps: Sequence[CallersStep], explorer: Explorer | None) -> Stepped:
    rows = [(frame, state) for frame, _, state in steps]
    frames, state = rows[0] if len(rows) == 1 else concatenate(rows)
    seen = acting.observe(frames, np.array([reward for _, reward, _ in steps], float), state)  # None is NaN.
    return Stepped(seen, *acting.decide(seen, state, explorer))
