"""The agent that `paceline.load` returns."""

from collections import deque
from typing import Any

import numpy as np

from paceline.core.data import Observations, concatenate, map_arrays
from paceline.core.errors import UsageError
from paceline.core.protocols import Policy, PolicyState, StatelessPolicy
from paceline.core.recurrence import describe_previous
from paceline.core.stateless import as_policy
from paceline.core.task import PREVIOUS, Field
from paceline.envs.nested_spaces import assemble
from paceline.envs.spaces import Codec


class Agent:
    """A trained policy that takes the environment's own observations, and returns its own actions."""

    def __init__(
        self, policy: Policy | StatelessPolicy, codec: Codec, frame_stack: int, previous: Field | None = None
    ) -> None:
        """`previous` is the field in which a recurrent policy gets its previous action and reward."""
        self._policy, self._codec, self._frame_stack = as_policy(policy), codec, frame_stack
        self._previous = previous
        self._action, self._starting = np.zeros(0), np.zeros(0, bool)
        self._state: PolicyState = {}
        self._frames: deque[Observations] = deque(maxlen=frame_stack)

    def act(self, observation: Any, *, reward: Any = None) -> Any:
        """Returns the best action for one observation, or for each of a batch. It never explores.

        A recurrent agent also takes the `reward` of its previous action. Without it, it assumes a usual one.
        """
        try:
            arrays = self._codec.split(observation)
        except (KeyError, IndexError, TypeError, ValueError):
            arrays = []
        shapes, expected = [a.shape for a in arrays], [leaf.space.shape for leaf in self._codec.leaves]
        single = shapes == expected
        if not single and ([s[1:] for s in shapes] != expected or len({s[:1] for s in shapes} - {()}) != 1):
            wanted = ", ".join(f"{leaf.name} {leaf.space.shape}" for leaf in self._codec.leaves)
            raise UsageError(
                f"The observation should hold {wanted}, or be a batch of such observations. "
                f"Its shapes are {shapes}."
            )
        frame = self._codec.encode([array[np.newaxis] for array in arrays] if single else arrays)
        self._codec.check_masks(frame)
        first = self._remember(frame, reward)
        stacks = concatenate(self._frames, axis=1)
        self._action, _, self._state = self._policy.step(stacks, self._state, first, None)
        parts = self._codec.actions.decode_parts(self._action)
        return assemble(self._codec.actions.space, (part[0] if single else part for part in parts))

    def reset(self, rows: Any = None) -> None:
        """Forgets the earlier steps. Call it when an episode begins, if the run remembers any.

        `rows`, a mask or a list of indices, limits that to some rows of a batch.
        """
        if rows is None or not self._frames:
            self._frames.clear()
            return
        try:
            self._starting[rows] = True
        except IndexError:
            raise UsageError(
                f"rows should be a mask or indices for a batch of {len(self._starting)}."
            ) from None

    def _remember(self, frame: Observations, reward: Any) -> np.ndarray:
        """Adds a frame to the stack, and returns the mask of the rows whose episode begins with it."""
        count, fresh = _batch_size(frame), not self._frames
        if not fresh and count != len(self._starting) and (self._frame_stack > 1 or self._state):
            raise UsageError("The agent remembers the steps of a batch of another size. Call reset() first.")
        if fresh or count != len(self._starting):
            self._starting, self._state = np.ones(count, bool), self._policy.initial_state(count)
        first = self._starting
        if self._previous:
            frame[PREVIOUS] = np.zeros((count, *self._previous.shape), np.float32)
            if not first.all():
                frame[PREVIOUS][~first] = describe_previous(self._action, _rewards(reward, count))[~first]
        self._frames.extend(map_arrays(np.copy, frame) for _ in range(self._frame_stack if fresh else 1))
        for earlier in self._frames if first.any() else ():
            for name, array in earlier.items():
                array[first] = frame[name][first]
        self._starting = np.zeros(count, bool)
        return first


def _rewards(reward: Any, count: int) -> np.ndarray:
    try:
        return np.broadcast_to(np.ravel(np.array(reward, float)), count)  # None becomes NaN.
    except (TypeError, ValueError):
        raise UsageError(
            f"reward should be one number, or one for each of the {count} observations."
        ) from None


def _batch_size(observations: Observations) -> int:
    return len(next(iter(observations.values())))
