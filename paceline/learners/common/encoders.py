"""Encoders, which turn network inputs into one feature vector with convolutions or a user's module."""

import math

import torch
from torch import Tensor, nn

from paceline.core.algorithm import Algorithm
from paceline.core.arguments import revive
from paceline.core.data import select
from paceline.core.errors import UsageError
from paceline.core.recurrence import STATE, recurrence_of
from paceline.core.task import MASK, VECTOR, Part, Task, is_screen
from paceline.learners.common.memory import Memory
from paceline.learners.common.tensors import FEATURES, ROWS, Tensors

# Each convolution is given as (channels, kernel, stride).
SCREEN_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
GRID_LAYERS = ((16, 3, 1),)  # Young and Tian 2019, for MinAtar
NO_HISTORY = (
    "A recurrent encoder was given single steps. Return kit.with_memory(policy, self, task) from "
    "make_policy, and call the encoder's unroll method to train on rollouts."
)


class Encoder(nn.Module):
    """Turns inputs into features [B, width].

    Each image goes through its own convolutions, and their outputs are joined with the vector. If
    `algo.encoder` is set, the user's module does all of this instead. With `algo.recurrent`, a recurrent
    layer follows, and the inputs of an update hold whole sequences beside the steps that they stand for.
    """

    def __init__(self, config: Algorithm, task: Task, *, acts: bool = True) -> None:
        """Replay holds the state of the encoder that `acts`. Any other starts each burn-in from zeros."""
        super().__init__()
        self.bf16 = False
        """If true, the encoder runs in bfloat16. It does most of the work, and values need full precision."""
        self.convolutions = nn.ModuleDict()
        self.custom = CustomEncoder(config, task) if config.encoder else None
        self.width = self.custom.width if self.custom else self._add_convolutions(config, task)
        self.memory: Memory | None = None
        if recurrence := recurrence_of(config):
            self.memory = Memory(recurrence, task, self.width)
            self.width, self._burn_in, self._acts = self.memory.width, recurrence.burn_in, acts

    def forward(self, inputs: Tensors) -> Tensor:
        if self.memory is None:
            return self._see(inputs)
        if FEATURES in inputs:
            return inputs[FEATURES]
        if ROWS not in inputs:
            raise UsageError(NO_HISTORY)
        state = inputs[STATE] if self._acts else torch.zeros_like(inputs[STATE])
        steps = {name: tensor for name, tensor in inputs.items() if name not in (STATE, ROWS, MASK)}
        if burnt := self._burn_in * len(state):
            with torch.no_grad():
                state = self.unroll(select(steps, slice(burnt)), state)[1][-len(state) :]
        return self.unroll(select(steps, slice(burnt, None)), state)[0].index_select(0, inputs[ROWS])

    def step(self, inputs: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features of one step of a recurrent encoder, and the next states."""
        assert self.memory
        return self.memory.step(self._see(inputs), inputs, state)

    def unroll(self, inputs: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features and the states after each of the steps [T * B] from the states [B]."""
        assert self.memory
        return self.memory.unroll(self._see(inputs), inputs, state)

    def _add_convolutions(self, config: Algorithm, task: Task) -> int:
        """Returns the number of features that they and the vector give."""
        features = task.stacked_shape(VECTOR)[0] if VECTOR in task.fields else 0
        for name in task.images:
            self.convolutions[name], width = _convolutions(config, task.stacked_shape(name))
            features += width
        return features

    def _see(self, inputs: Tensors) -> Tensor:
        if not self.bf16:
            return self._encode(inputs)
        device = next(iter(inputs.values())).device.type
        # Autocast's cache of converted weights would outlive a captured graph.
        with torch.autocast(device, torch.bfloat16, cache_enabled=False):
            return self._encode(inputs).float()

    def _encode(self, inputs: Tensors) -> Tensor:
        if self.custom:
            return self.custom(inputs)
        parts = [
            convolve(inputs[name].contiguous(memory_format=torch.channels_last))  # This layout is faster.
            for name, convolve in self.convolutions.items()
        ]
        if VECTOR in inputs:
            parts.append(inputs[VECTOR])
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def convolved_width(config: Algorithm, shape: tuple[int, ...]) -> int:
    """Returns the number of features that an encoder's convolutions make of a stacked image of this shape."""
    return _convolutions(config, shape)[1]


def _convolutions(config: Algorithm, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Returns the convolution layers and the number of features that they output."""
    layers = config.convolutions or (SCREEN_LAYERS if is_screen(shape) else GRID_LAYERS)
    channels, *sides = shape
    modules: list[nn.Module] = []
    for outputs, kernel, stride in layers:
        modules += [nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)]
        channels, sides = outputs, [(side - kernel) // stride + 1 for side in sides]
        if min(sides) < 1:
            raise UsageError(
                f"algo.convolutions leave nothing of a {shape[1]}x{shape[2]} image. "
                "Use smaller kernels or strides."
            )
    return nn.Sequential(*modules, nn.Flatten()), channels * math.prod(sides)


class CustomEncoder(nn.Module):
    """Gives a user's module the observation's parts under their own names and in their own shapes."""

    def __init__(self, config: Algorithm, task: Task) -> None:
        super().__init__()
        assert config.encoder_class
        self._task = task
        shapes = {name: self._shape(part) for name, part in task.parts.items()}
        try:
            self.module = config.encoder_class(shapes, **revive(config.encoder_kwargs))
            with torch.no_grad():
                features = self.module.eval()({name: torch.zeros(2, *s) for name, s in shapes.items()})
        except (TypeError, KeyError, ValueError, RuntimeError) as error:
            raise UsageError(
                f"algo.encoder={config.encoder} raised {error!r}. It is built as "
                f"Class(shapes, **algo.encoder_kwargs) and called with a dict of batches. shapes is {shapes}."
            ) from error
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            raise UsageError(f"algo.encoder={config.encoder} should return one tensor, [batch, features].")
        self.module.train()
        self.width = features.shape[1]

    def forward(self, inputs: Tensors) -> Tensor:
        return self.module({name: self._cut(inputs, part) for name, part in self._task.parts.items()})

    def _shape(self, part: Part) -> tuple[int, ...]:
        return (part.shape[0] * self._task.frame_stack, *part.shape[1:])

    def _cut(self, inputs: Tensors, part: Part) -> Tensor:
        if part.field != VECTOR:
            return inputs[part.field]
        frames = inputs[VECTOR].unflatten(1, (self._task.frame_stack, -1))
        return frames[:, :, part.start : part.start + math.prod(part.shape)].reshape(-1, *self._shape(part))
