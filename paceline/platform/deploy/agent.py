"""What `paceline.load` gives: a trained policy that speaks the environment's own observations and actions."""

from collections import deque
from typing import Any

import numpy as np

from paceline.core.data import Observations, concatenate
from paceline.core.errors import UsageError
from paceline.core.protocols import Policy
from paceline.envs.nested_spaces import assemble
from paceline.envs.spaces import Codec


class Agent:
    def __init__(self, policy: Policy, codec: Codec, frame_stack: int) -> None:
        self._policy, self._codec, self._frame_stack = policy, codec, frame_stack
        self._frames: deque[Observations] = deque(maxlen=frame_stack)

    def act(self, observation: Any) -> Any:
        """The best action for one observation, or for each of a batch. There is no exploration."""
        try:
            arrays = self._codec.split(observation)
        except (KeyError, IndexError, TypeError, ValueError):
            arrays = []
        shapes, expected = [a.shape for a in arrays], [leaf.space.shape for leaf in self._codec.leaves]
        single = shapes == expected
        if not single and ([s[1:] for s in shapes] != expected or len({s[:1] for s in shapes} - {()}) != 1):
            wanted = ", ".join(f"{leaf.name} {leaf.space.shape}" for leaf in self._codec.leaves)
            raise UsageError(f"The observation should hold {wanted}, or be a batch of such. It has {shapes}.")
        frame = self._codec.encode([array[np.newaxis] for array in arrays] if single else arrays)
        self._codec.check_masks(frame)
        name = next(iter(frame))
        if self._frame_stack > 1 and self._frames and len(frame[name]) != len(self._frames[0][name]):
            raise UsageError("The frames remembered are for a batch of another size. Call reset() first.")
        self._frames.extend([frame] * (1 if self._frames else self._frame_stack))
        parts = self._codec.actions.decode_parts(self._policy.act(concatenate(self._frames, axis=1)))
        return assemble(self._codec.actions.space, (part[0] if single else part for part in parts))

    def reset(self) -> None:
        """Call when an episode begins, if the run stacks frames: `act` remembers the latest ones."""
        self._frames.clear()
