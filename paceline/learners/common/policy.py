"""The base class of torch policies, which leaves only the choice of actions to each algorithm."""

from typing import Any, ClassVar, Generic

import numpy as np
import torch

from paceline.core.algorithm import Algorithm
from paceline.core.data import INHERITED, Batch, Drawn, Observations, Weights, map_arrays
from paceline.core.errors import UsageError
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState
from paceline.core.recurrence import STATE
from paceline.core.sets import padded, padded_steps
from paceline.core.task import PREVIOUS, Task
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.model import ModelT
from paceline.learners.common.tensors import Tensors, to_tensors

ONE_ENCODER = "With algo.recurrent, a policy's model needs exactly one kit.Encoder, and it has"


class TorchPolicy(Policy, Generic[ModelT]):
    """A policy that acts with a torch module. A subclass defines `best_action` and `explore`.

    `model` is of the same class as the learner's, and has an `Inputs` as its `inputs`. If its `Encoder` has
    memory, this class steps that, and a subclass gets the features in place of an observation.
    """

    can_move: ClassVar[bool] = False
    """Whether the policy works on any device, so that a policy server may run it on a GPU."""
    __device = "cpu"  # Mangling keeps this apart from any attribute of a user's subclass.

    def __init__(self, model: ModelT) -> None:
        self.model = model.requires_grad_(False).eval()
        self.version = self.env_steps = 0
        self._is_inherited = False
        self._arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
        self.act_with_module(model)

    def act_with_module(self, model: ModelT) -> None:
        """Acts with this module as it is, such as a learner's own. `load` does not reach another one."""
        self.model = model
        encoders = [part for part in model.modules() if isinstance(part, Encoder) and part.state_size]
        if len(encoders) > 1:
            raise UsageError(f"{ONE_ENCODER} {len(encoders)}. Share one, or keep the others in the learner.")
        self.__encoder = encoders[0] if encoders else None

    def move_to(self, device: str) -> str:
        if self.can_move:
            self.__device = device
            self.model.to(device)
        return self.__device

    def load(self, weights: Weights) -> None:
        if self.__device == "cpu":
            for name, array in self._arrays.items():
                array[...] = weights.arrays[name]
        else:
            self.model.load_state_dict(to_tensors({name: weights.arrays[name] for name in self._arrays}))
        self.note_progress(weights.version, weights.env_steps, INHERITED in weights.arrays)

    def note_progress(self, version: int, env_steps: int, inherited: bool) -> None:
        self._is_inherited = inherited
        # Policies take version 0 for the warm-up, in which they act at random.
        self.version, self.env_steps = max(version, int(inherited)), env_steps

    def initial_state(self, envs: int) -> PolicyState:
        return {STATE: np.zeros((envs, self.__encoder.state_size), np.float32)} if self.__encoder else {}

    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        observation = padded(observation, self.model.inputs.task)
        before = {name: np.where(first[:, None], np.float32(0), array) for name, array in state.items()}
        if before:
            observation, state = map_arrays(_to_array, self.__perceive_arrays(observation, before))
        action, extras = self.explore(observation, explorer) if explorer else (self.act(observation), {})
        return Decision(action, extras | before, state)

    def decide_on_device(
        self, observation: Tensors, state: Tensors, first: torch.Tensor, rng: DeviceRandom
    ) -> tuple[torch.Tensor, Tensors, Tensors]:
        """Explores as `decide` does, with tensors of which the host reads none, for `actors.colocate`."""
        before = {name: tensor.masked_fill(first[:, None], 0) for name, tensor in state.items()}
        inputs, state = self.perceive(observation, before)
        action, extras = self.explore_on_device(inputs, len(first), rng)
        return action, extras | before, state

    def perceive(self, observation: Tensors, state: Tensors) -> tuple[Any, Any]:
        """Returns the inputs of `best_action`, and the next state. `paceline export` traces it."""
        inputs = self.model.inputs(observation)
        if self.__encoder is None:
            return inputs, state
        encoded, after = self.__encoder.recall(inputs, state[STATE])
        return encoded, {STATE: after}

    @torch.inference_mode()
    def __perceive_arrays(self, *arrays: Any) -> tuple[Any, Any]:
        return self.perceive(*map_arrays(self.to_tensor, arrays))

    @torch.inference_mode()
    def explain(self, observation: Observations, state: PolicyState) -> dict[str, np.ndarray]:
        inputs, _ = self.__perceive_arrays(padded(observation, self.model.inputs.task), state)
        return {name: _to_array(tensor) for name, tensor in self.explain_choice(inputs).items()}

    def prioritize(self, batch: Drawn) -> np.ndarray:
        if isinstance(batch, Batch):
            return self.priorities(padded_steps(batch, self.model.inputs.task))
        assert self.__encoder and self.__encoder.reader
        reader, sequences = self.__encoder.reader, to_tensors(batch)
        transitions: Any = reader.transitions(sequences)
        errors = self.priorities(map_arrays(_to_array, transitions))
        return reader.priorities(torch.from_numpy(errors), sequences).numpy()

    def inputs(self, observation: Observations) -> Tensors:
        return self.model.inputs(map_arrays(self.to_tensor, padded(observation, self.model.inputs.task)))

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.__device)

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        """Returns the best known actions. It uses only tensors, because `paceline export` traces it."""
        raise NotImplementedError

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        """Returns the actions to collect with, and the extras to keep beside them."""
        raise NotImplementedError

    def explore_on_device(
        self, inputs: Tensors, rows: int, rng: DeviceRandom
    ) -> tuple[torch.Tensor, Tensors]:
        """Returns what `explore` does, as tensors, given the inputs of `best_action`."""
        raise NotImplementedError

    @torch.inference_mode()
    def act(self, observation: Observations) -> np.ndarray:
        return self.best_action(self.inputs(observation)).numpy(force=True)

    def explain_choice(self, inputs: Tensors) -> Tensors:
        """Returns what `explain` does, as tensors."""
        return {}

    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        """Returns the first priority of each transition, which `prioritize` pools over a sequence."""
        return super().prioritize(batch)


def with_memory(policy: TorchPolicy, config: Algorithm, task: Task) -> TorchPolicy:
    """Returns the policy, after checking that it can remember if the run asks for that."""
    if PREVIOUS in task.fields and not policy.initial_state(1):
        raise UsageError(f"{ONE_ENCODER} 0. Read the observation through one.")
    return policy


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True)
