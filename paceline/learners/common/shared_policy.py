"""A policy that acts with its learner's own module, on tensors that never leave the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from paceline.core.protocols import Learner
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class SharedPolicy:
    """Explores for `copies` copies of a simulator, and carries their state. No weights are ever copied."""

    def __init__(self, policy: TorchPolicy, copies: int, seed: int, device: str) -> None:
        self._policy, self._rng = policy, DeviceRandom(seed, device)
        first = policy.initial_state(copies)
        self._state = {name: torch.as_tensor(array, device=device) for name, array in first.items()}

    def follow(self, learner: Learner) -> None:
        assert isinstance(learner, TorchLearner)
        self._learner = learner
        self._policy.act_with_module(learner.model)

    @contextmanager
    def acting(self, env_steps: int) -> Iterator[int]:
        """Puts the module in evaluation mode for the block, as an actor's is. Yields the weights' version."""
        learner = self._learner
        self._policy.note_progress(learner.updates, env_steps, learner.inherited)
        modes = {module: module.training for module in learner.model.modules()}
        learner.model.eval()
        try:
            with torch.no_grad():
                yield learner.updates
        finally:
            for module, mode in modes.items():
                module.training = mode

    def decide(self, observation: Tensors, first: Tensor) -> tuple[Tensor, Tensors]:
        """Returns the actions and the extras to keep. `first` marks the copies in which an episode begins."""
        action, extras, self._state = self._policy.decide_on_device(
            observation, self._state, first, self._rng
        )
        return action, extras
