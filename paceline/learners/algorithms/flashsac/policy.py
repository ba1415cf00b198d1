"""How FlashSAC acts."""

import numpy as np
import torch
from torch import Tensor

from paceline.core.data import Observations
from paceline.core.protocols import NOISE, Decision, Explorer, PolicyState
from paceline.core.task import Task
from paceline.learners.algorithms.flashsac.config import FlashSACConfig
from paceline.learners.algorithms.flashsac.networks import FlashSACModel
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.tensors import Tensors

LONGEST_HOLD = 16


def hold_noise(held: Tensor, first: Tensor, normal: Tensor, uniform: Tensor) -> Tensor:
    """Keeps each environment's draw for k steps, with k from 1 to 16 drawn in proportion to 1/k².

    A row of `held` has the number of further steps that its draw lasts, and then that draw. Where one is used
    up or an episode begins, it is replaced from `normal`, which has the same shape, and `uniform` [rows].
    """
    odds = torch.arange(1.0, LONGEST_HOLD + 1, device=held.device).pow(-2).cumsum(0)
    further = (uniform[:, None] * odds[-1] > odds).sum(1, keepdim=True)
    fresh, kept = torch.cat([further, normal[:, 1:]], 1), torch.cat([held[:, :1] - 1, held[:, 1:]], 1)
    return fresh.where((held[:, :1] < 1) | first[:, None], kept)


class FlashSACPolicy(ContinuousPolicy[FlashSACModel]):
    """Explores by sampling with noise that lasts for some steps, and otherwise takes the squashed mean."""

    def __init__(self, config: FlashSACConfig, task: Task) -> None:
        super().__init__(FlashSACModel(config, task), task)

    def best_action(self, inputs: Tensors) -> Tensor:
        return self.model.actor([inputs])[0].tanh()

    def initial_state(self, envs: int) -> PolicyState:
        return {NOISE: np.zeros((envs, 1 + self._dimensions), np.float32)}

    @torch.inference_mode()
    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        if explorer is None or self.version == 0:
            return super().decide(observation, {}, first, explorer)._replace(state=state)
        held = state[NOISE]
        draws = (
            explorer.rng.standard_normal(held.shape, np.float32),
            explorer.rng.random(len(held), np.float32),
        )
        action, after = self._explore(self.inputs(observation), *map(self.to_tensor, (held, first, *draws)))
        return Decision(action.numpy(force=True), {}, {NOISE: after.numpy(force=True)})

    def decide_on_device(
        self, observation: Tensors, state: Tensors, first: Tensor, rng: DeviceRandom
    ) -> tuple[Tensor, Tensors, Tensors]:
        if self.version == 0:
            return *super().decide_on_device(observation, {}, first, rng)[:2], state
        held = state[NOISE]
        draws = rng.standard_normal(held.shape), rng.random([len(held)])
        action, after = self._explore(self.model.inputs(observation), held, first, *draws)
        return action, {}, {NOISE: after}

    def _explore(self, inputs: Tensors, held: Tensor, first: Tensor, *draws: Tensor) -> tuple[Tensor, Tensor]:
        held, (mean, log_std) = hold_noise(held, first, *draws), self.model.actor([inputs])
        normal = held[:, 1 : 1 + self._dimensions]  # A team's state has room for its widest action.
        return mean.addcmul(log_std.exp(), normal).tanh(), held
