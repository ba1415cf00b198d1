"""How FlashSAC acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.protocols import NOISE, Decision, Explorer, PolicyState
from paceline.core.task import Task
from paceline.learners.algorithms.flashsac.config import FlashSACConfig
from paceline.learners.algorithms.flashsac.networks import FlashSACModel
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.tensors import Tensors

_ODDS = np.arange(1, 17) ** -2.0  # A draw is held for k steps, from 1 to 16, in proportion to 1/k².
HOLD_AT_MOST = _ODDS.cumsum() / _ODDS.sum()


def hold_noise(held: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Takes one step. Each row holds the number of further steps that its draw lasts, and then that draw."""
    fresh = rng.standard_normal(held.shape, np.float32)
    fresh[:, 0] = np.searchsorted(HOLD_AT_MOST, rng.random(len(held)))
    kept = np.column_stack([held[:, 0] - 1, held[:, 1:]])
    return np.where(((held[:, 0] < 1) | first)[:, None], fresh, kept)


class FlashSACPolicy(ContinuousPolicy[FlashSACModel]):
    """Explores by sampling with noise that lasts for some steps, and otherwise takes the squashed mean."""

    def __init__(self, config: FlashSACConfig, task: Task) -> None:
        super().__init__(FlashSACModel(config, task), task)

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor([inputs])[0].tanh()

    def initial_state(self, envs: int) -> PolicyState:
        return {NOISE: np.zeros((envs, 1 + self._dimensions), np.float32)}

    @torch.inference_mode()
    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        if explorer is None or self.version == 0:
            return super().decide(observation, {}, first, explorer)._replace(state=state)
        held = hold_noise(state[NOISE], first, explorer.rng)
        mean, log_std = (tensor.numpy(force=True) for tensor in self.model.actor([self.inputs(observation)]))
        normal = held[:, 1 : 1 + self._dimensions]  # A team's state has room for its widest action.
        return Decision(np.tanh(mean + np.exp(log_std) * normal), {}, {NOISE: held})
