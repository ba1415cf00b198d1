"""Rainbow's network: an encoder, plain layers, then noisy dueling streams that end in atoms."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.algorithms.rainbow.config import RainbowConfig
from paceline.learners.algorithms.rainbow.losses import (
    categorical_loss,
    huber_td_loss,
    rescaled_td_loss,
    unscale,
)
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen, mask_of
from paceline.learners.common.inputs import masked
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import LARGE_LAYER, MLP, Activation, activation_of, linear
from paceline.learners.common.rewards import RETURN_SIZE, RewardScale

PAPER_SUPPORT = 10.0
SUPPORT_MARGIN = 1.2
DrawNormal = Callable[[int], Tensor]
"""A function that draws the given number of standard normal values, once for the batch or for each row."""


class NoisyLinear(nn.Linear):
    """A linear layer with factorised noise on its weights (Fortunato et al. 2018).

    y = (μ_w + σ_w ε_out ε_inᵀ) x + μ_b + σ_b ε_out
    """

    def __init__(self, inputs: int, outputs: int, sigma: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma / inputs**0.5))

    def forward(self, x: Tensor, noise: Iterator[Tensor] | None = None) -> Tensor:
        if noise is None:
            return linear(x, self.weight, self.bias)
        noise_in, noise_out = next(noise), next(noise)
        if noise_in.dim() == 1 and self.weight.numel() < LARGE_LAYER:
            weight = (self.weight_sigma * noise_in).mul_(noise_out[:, None]).add_(self.weight)
            return linear(x, weight, self.bias.addcmul(self.bias_sigma, noise_out))
        if x.dim() > noise_in.dim() > 1:  # The items of a set share their row's noise.
            noise_in, noise_out = noise_in[:, None], noise_out[:, None]
        # This is the same sum without forming the weights, which is slow if they are many or differ by row.
        spread = linear(x * noise_in, self.weight_sigma, self.bias_sigma)
        return linear(x, self.weight, self.bias).addcmul(spread, noise_out)


class DuelingStream(nn.Module):
    """The two layers that output either the value or the advantages. They are noisy if `sigma` is given."""

    def __init__(
        self, inputs: int, width: int, outputs: int, sigma: float | None, activation: Activation
    ) -> None:
        super().__init__()
        self._activation = activation
        self.hidden, self.output = (
            nn.Linear(*shape) if sigma is None else NoisyLinear(*shape, sigma)
            for shape in ((inputs, width), (width, outputs))
        )
        self.noise_sizes = [] if sigma is None else [inputs, width, width, outputs]

    def forward(self, x: Tensor, *noise: Iterator[Tensor]) -> Tensor:
        return self.output(self._activation(self.hidden(x, *noise)), *noise)


class QNetwork(nn.Module):
    """Maps inputs to logits [B, actions, atoms]. Without `categorical` there is one atom: Q itself."""

    def __init__(self, config: RainbowConfig, task: Task) -> None:
        super().__init__()
        self._atoms = atoms = config.atoms if config.categorical else 1
        self._picks = task.picks is not None
        self.encoder = Encoder(config, task)
        *shared, width = [self.encoder.width, *config.hidden]
        self._activation = activation = activation_of(config)
        self.torso = MLP(shared, activation) if len(shared) > 1 else None
        sigma = config.noise_sigma if config.noisy else None
        # With `algo.picks`, one stream gives each item's advantage from that item's features.
        inputs, outputs = (config.item_width, atoms) if self._picks else (shared[-1], task.actions * atoms)
        self.advantage = DuelingStream(inputs, width, outputs, sigma, activation)
        self.value = DuelingStream(shared[-1], width, atoms, sigma, activation) if config.dueling else None
        self._noise_sizes = self.advantage.noise_sizes + (self.value.noise_sizes if self.value else [])

    def forward(self, inputs: Seen, normal: DrawNormal | None = None) -> Tensor:
        """Noise is off unless `normal` is given."""
        noise = []
        if normal and self._noise_sizes:
            draws = normal(sum(self._noise_sizes))
            noise = [iter(draws.abs().sqrt_().copysign_(draws).split_with_sizes(self._noise_sizes, dim=-1))]
        features, items = self.encoder.with_items(inputs) if self._picks else (self.encoder(inputs), None)
        if self.torso:
            features = self._activation(self.torso(features))
        if items is None:
            advantage = self.advantage(features, *noise).unflatten(1, (-1, self._atoms))
        else:
            advantage = self.advantage(items, *noise)
        if self.value is None:
            return advantage
        return advantage + (self.value(features, *noise) - _mean_of_allowed(advantage, inputs)).unsqueeze(1)

    def outputs(self) -> list[Tensor]:
        """Returns the parameters of the last layers, in which the logits are linear."""
        streams = [self.advantage, self.value] if self.value else [self.advantage]
        return [parameter for stream in streams for parameter in stream.output.parameters()]


def _mean_of_allowed(advantage: Tensor, inputs: Seen) -> Tensor:
    """Averages [B, actions, atoms] over the allowed actions, as the others' advantages are never trained."""
    if (mask := mask_of(inputs)) is None:
        return advantage.mean(1)
    allowed = mask.unsqueeze(2)
    return (advantage * allowed).sum(1) / allowed.sum(1)


class RainbowModel(ActingModel):
    """Rainbow's Q-network, with the support and the unit of rewards that turn its logits into values."""

    support: Tensor

    def __init__(self, config: RainbowConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = QNetwork(config, task)
        self.categorical, self._rescaled = config.categorical, config.value_rescaling
        if config.categorical and config.v_min is not None and config.v_max is not None:
            self.rewards, limits = RewardScale(False), (config.v_min, config.v_max)
        else:
            # A distribution cannot be carried over to a narrower support, so the support only ever widens.
            self.rewards = RewardScale(config.normalize_rewards, shrinks=not config.categorical)
            edge = SUPPORT_MARGIN * RETURN_SIZE if self.rewards.enabled else PAPER_SUPPORT
            limits = (-edge, edge)
        self.register_buffer("support", torch.linspace(*limits, config.atoms))

    def q_values(self, logits: Tensor) -> Tensor:
        """Returns the expected values [...] of logits [..., atoms]."""
        if self.categorical:
            return logits.softmax(-1) @ self.support
        return unscale(logits.squeeze(-1)) if self._rescaled else logits.squeeze(-1)

    def best_action(self, logits: Tensor, inputs: Seen) -> Tensor:
        """Returns the allowed action [B] of the highest value, given logits [B, actions, atoms]."""
        return masked(self.q_values(logits), inputs).argmax(1)

    def loss(
        self, logits: Tensor, next_logits: Tensor, reward: Tensor, discount: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns each transition's loss and new priority, given the chosen actions' logits [B, atoms]."""
        reward = self.rewards(reward)
        if self.categorical:
            return categorical_loss(logits, next_logits, reward, discount, self.support)
        td_loss = rescaled_td_loss if self._rescaled else huber_td_loss
        return td_loss(logits.squeeze(1), next_logits.squeeze(1), reward, discount)

    def beyond_support(self, next_logits: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        """Returns the share of the batch whose expected target lies outside the support."""
        target = self.rewards(reward).addcmul(discount, self.q_values(next_logits))
        return (target != target.clamp(self.support[0], self.support[-1])).float().mean()
