"""Gives a torch policy the state that its recurrent encoder needs."""

from typing import Any, cast

import numpy as np
import torch

from paceline.core.algorithm import Algorithm
from paceline.core.data import Batch, Drawn, Observations, Sequences, Weights, map_arrays
from paceline.core.errors import UsageError
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState, StatelessPolicy
from paceline.core.recurrence import STATE, Recurrence, recurrence_of
from paceline.core.stateless import as_policy
from paceline.core.task import Task
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.recurrent.sequences import reader_for
from paceline.learners.common.tensors import to_tensors


def with_memory(policy: TorchPolicy, config: Algorithm, task: Task) -> Policy | StatelessPolicy:
    """Returns a policy that carries its encoder's state, or the policy itself without `algo.recurrent`."""
    recurrence = recurrence_of(config)
    return RecurrentPolicy(policy, config, task, recurrence) if recurrence else policy


class RecurrentPolicy(Policy):
    """Steps the recurrent encoder, and lets an ordinary policy act on the features that it gives."""

    def __init__(self, head: TorchPolicy, config: Algorithm, task: Task, recurrence: Recurrence) -> None:
        encoders = [module for module in head.model.modules() if isinstance(module, Encoder)]
        if len(encoders) != 1:
            raise UsageError(
                f"With algo.recurrent, a policy's model needs exactly one kit.Encoder, "
                f"and it has {len(encoders)}. Share one, or keep the others in the learner."
            )
        self.head, self.encoder, self.state_size = head, encoders[0], recurrence.state_size
        self._acting, self._reader = as_policy(head), reader_for(config, task)

    def load(self, weights: Weights) -> None:
        self.head.load(weights)

    def initial_state(self, envs: int) -> PolicyState:
        return {STATE: np.zeros((envs, self.state_size), np.float32)}

    def step(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        before = np.where(first[:, None], np.float32(0), state[STATE])
        encoded, after = self.encode(observation, before)
        action, extras, _ = self._acting.step(encoded, {}, first, explorer)
        return Decision(action, extras | {STATE: before}, {STATE: after})

    @torch.inference_mode()
    def encode(self, observation: Observations, state: np.ndarray) -> tuple[Any, np.ndarray]:
        """Returns the observation in the form that `head` takes, and the next state."""
        encoded, after = self.encoder.recall(self.head.inputs(observation), self.head.to_tensor(state))
        return map_arrays(lambda tensor: tensor.numpy(force=True), encoded), after.numpy(force=True)

    def priorities(self, batch: Drawn) -> np.ndarray:
        assert self._reader and isinstance(batch, Sequences)
        sequences = to_tensors(batch)
        transitions = cast("Batch[np.ndarray]", map_arrays(np.asarray, self._reader.transitions(sequences)))
        errors = self.head.priorities(transitions)
        return self._reader.priorities(torch.from_numpy(errors), sequences).numpy()
