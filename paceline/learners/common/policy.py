"""The base class of torch policies, which leaves only the choice of actions to each algorithm."""

from typing import ClassVar, Generic

import numpy as np
import torch

from paceline.core.data import INHERITED, Batch, Observations, Weights, map_arrays
from paceline.core.protocols import Explorer
from paceline.learners.common.model import ModelT
from paceline.learners.common.tensors import Tensors, to_tensors


class TorchPolicy(Generic[ModelT]):
    """A policy that acts with a torch module. A subclass defines `best_action` and `explore`.

    `model` is of the same class as the learner's, and has an `Inputs` as its `inputs`.
    """

    can_move: ClassVar[bool] = False
    """Whether the policy works on any device, so that a policy server may run it on a GPU."""
    __device = "cpu"  # Mangling keeps this apart from any attribute of a user's subclass.

    def __init__(self, model: ModelT) -> None:
        self.model = model.requires_grad_(False).eval()
        self.version = self.env_steps = 0
        self._is_inherited = False
        self._arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    def move_to(self, device: str) -> None:
        self.__device = device
        self.model.to(device)

    def load(self, weights: Weights) -> None:
        if self.__device == "cpu":
            for name, array in self._arrays.items():
                array[...] = weights.arrays[name]
        else:
            self.model.load_state_dict(to_tensors({name: weights.arrays[name] for name in self._arrays}))
        self._is_inherited = INHERITED in weights.arrays
        # Policies take version 0 for the warm-up, in which they act at random.
        self.version, self.env_steps = max(weights.version, int(self._is_inherited)), weights.env_steps

    def inputs(self, observation: Observations) -> Tensors:
        return self.model.inputs(map_arrays(self.to_tensor, observation))

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.__device)

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        """Returns the best known actions. It uses only tensors, because `paceline export` traces it."""
        raise NotImplementedError

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        """Returns the actions to collect with, and the extras to keep beside them."""
        raise NotImplementedError

    @torch.inference_mode()
    def act(self, observation: Observations) -> np.ndarray:
        return self.best_action(self.inputs(observation)).numpy(force=True)

    def explain_choice(self, inputs: Tensors) -> Tensors:
        """Returns the `values` and the `probabilities` behind the policy's actions, if it has them."""
        return {}

    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        """Returns first priorities for replay. NaN stands for the highest priority seen so far."""
        return np.full(len(batch.reward), np.nan)
