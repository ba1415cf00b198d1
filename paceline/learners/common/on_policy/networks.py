"""The policy and value networks."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from paceline.core.task import JOINT, Task
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen
from paceline.learners.common.inputs import masked
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import MLP, activation_of
from paceline.learners.common.on_policy.config import OnPolicyConfig
from paceline.learners.common.on_policy.distributions import distribution_for
from paceline.learners.common.tensors import Tensors


class Assessment(NamedTuple):
    """What the current networks say about recorded steps. Each tensor is [B]."""

    log_prob: Tensor
    entropy: Tensor
    bounds_penalty: Tensor
    value: Tensor


class BoundedCritic(MLP):
    """A critic whose first hidden layer is scaled to a mean square of 1, for standardised inputs.

    A plain ReLU network's output grows with the distance from the mean observation. Where every step costs,
    it would rate unfamiliar states worst, and the policy would learn to stay put before it found any goal.
    """

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.layers
        x = first(x)
        x = x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        for layer in others:
            x = layer(self._activation(x))
        return x


def _initialised(head: MLP, output_gain: float) -> MLP:
    for layer in head.layers:
        assert isinstance(layer, nn.Linear)
        nn.init.orthogonal_(layer.weight, output_gain if layer is head.layers[-1] else 2**0.5)
        nn.init.zeros_(layer.bias)
    return head


class ActorCriticModel(ActingModel):
    """A policy network and a value network, which share at most the encoder."""

    value_scale: Tensor

    def __init__(self, config: OnPolicyConfig, task: Task) -> None:
        super().__init__(config, task)
        self.encoder = Encoder(config, task)
        activation = activation_of(config)
        self._picks = task.picks is not None
        widths = [self.encoder.width, *config.hidden, task.actions]
        # With `algo.picks`, the policy gives each item's logit from that item's features.
        widths = [config.item_width, config.hidden[-1], 1] if self._picks else widths
        self.policy = _initialised(MLP(widths, activation), 0.01)
        self.distribution = distribution_for(task, config.initial_std if task.dimensions else 0.0)
        unit_free = config.normalize_observations and config.normalize_rewards
        bounded = unit_free and config.bounded_critic and config.hidden and not task.images
        self.critic_encoder, self._beside, width = None, task.critic_only, self.encoder.width
        if not config.share_encoder:
            self.critic_encoder = Encoder(config, task, acts=False, remembers=False)
            # A user's encoder gets only the observation's own parts, and a game's state is none of them.
            self._beside = [JOINT] if config.encoder and JOINT in task.fields else []
            width = self.critic_encoder.width + (width if self.encoder.memory else 0)
        width += sum(task.stacked_shape(name)[0] for name in self._beside)
        critic = (BoundedCritic if bounded else MLP)([width, *config.hidden, 1], activation)
        self.critic = _initialised(critic, 0.1)
        if bounded:  # Without biases, the scaling would hide how far an observation is from the mean.
            nn.init.normal_(cast(Tensor, critic.layers[0].bias))
        self.register_buffer("value_scale", torch.ones(()))

    def outputs(self, inputs: Seen) -> Tensor:
        """Returns the parameters of the action distribution: logits, means, or both."""
        return self._read(inputs)[1]

    def value(self, observation: Tensors) -> Tensor:
        inputs = self.inputs(observation)
        return self.value_of(self.encoder(inputs), inputs)

    def next_values(self, observation: Tensors, following: Tensors, state: Tensor | None = None) -> Tensor:
        """Returns the values of the observations `following` the steps, which are as `assess` takes them."""
        if state is None:
            return self.value(following)
        inputs = self.inputs(following)
        # Each next observation follows its own step's state, as the next row may begin another episode.
        states = self.encoder.unroll(self.inputs(observation), state)[1]
        return self.value_of(self.encoder.recall(inputs, states)[0].features, inputs)

    def assess(self, observation: Tensors, action: Tensor, state: Tensor | None = None) -> Assessment:
        """With memory, this takes steps [T * B], ordered by time, and the `state` [B, ...] before them."""
        inputs, distribution = self.inputs(observation), self.distribution
        features, outputs = self._read(inputs, state)
        return Assessment(
            distribution.log_prob(outputs, action),
            distribution.entropy(outputs),
            distribution.bounds_penalty(outputs),
            self.value_of(features, inputs),
        )

    def _read(self, inputs: Any, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the encoder's features, and the `outputs`."""
        if self._picks:
            features, items = self.encoder.with_items(inputs)
            return features, masked(self.policy(items).squeeze(2), inputs)
        features = self.encoder(inputs) if state is None else self.encoder.unroll(inputs, state)[0]
        return features, masked(self.policy(features), inputs)

    def value_of(self, features: Tensor, inputs: Tensors) -> Tensor:
        """`features` are the policy's. A critic with its own encoder reads only the memory in them."""
        seen = [features]
        if self.critic_encoder:
            seen = [self.critic_encoder(inputs), *([features.detach()] if self.encoder.memory else [])]
        seen += [inputs[name] for name in self._beside]
        return self.value_scale * self.critic(torch.cat(seen, 1) if seen[1:] else seen[0]).squeeze(1)
