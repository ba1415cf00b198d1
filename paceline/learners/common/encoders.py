"""Encoders, which turn network inputs into one feature vector by built-in layers or a user's module."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from paceline.core.algorithm import Algorithm
from paceline.core.arguments import revive
from paceline.core.data import select
from paceline.core.errors import UsageError
from paceline.core.recurrence import recurrence_of
from paceline.core.task import MASK, PREVIOUS, Part, Task, is_image, is_screen
from paceline.learners.common.history import Encoded, History, Seen
from paceline.learners.common.recurrent.memory import Memory
from paceline.learners.common.recurrent.sequences import reader_for
from paceline.learners.common.set_encoders import SetEncoder
from paceline.learners.common.tensors import Tensors

# Each convolution is given as (channels, kernel, stride).
SCREEN_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
GRID_LAYERS = ((16, 3, 1),)  # Young and Tian 2019, for MinAtar
NO_HISTORY = "A recurrent encoder was given single steps. Call its unroll method to train on rollouts."


class Encoder(nn.Module):
    """Turns inputs into features [B, width].

    Each image goes through its own convolutions, and their outputs are joined with the vectors. Each set's
    items see those features, and add their own summary. If `algo.encoder` is set, the user's module does all
    of this instead. With `algo.recurrent`, a recurrent layer follows, and the inputs are a `History` or
    already `Encoded`.
    """

    def __init__(self, config: Algorithm, task: Task, *, acts: bool = True, remembers: bool = True) -> None:
        """An encoder that `acts` is a policy's, and replay holds its state.

        Any other also sees the fields that are for critics only, and starts each burn-in from zeros.
        Unless it `remembers`, it has no recurrent layer even with `algo.recurrent`.
        """
        super().__init__()
        self.bf16 = False
        """If true, the encoder runs in bfloat16. It does most of the work, and values need full precision."""
        self._acts, seen = acts, task.seen_by(policy=acts)
        self._seen = [name for name in seen if name not in task.tables]
        self.convolutions = nn.ModuleDict()
        self.custom = CustomEncoder(config, task, self._seen) if config.encoder else None
        own = {name: task.stacked_shape(name)[0] for name in self._seen}
        if task.images and not config.encoder:
            for name in filter(is_image, self._seen):
                self.convolutions[name], own[name] = convolutions_for(config, task.stacked_shape(name))
        self.sets = nn.ModuleDict()
        for name in filter(task.tables.__contains__, seen):
            self.sets[name] = encoder = SetEncoder(config, task, name, sum(own.values()))
            own[name] = encoder.width
        widths = [self.custom.width] if self.custom else own.values()
        recurrence = recurrence_of(config) if remembers else None
        self.memory = Memory(recurrence, task, sum(widths)) if recurrence else None
        self.width = self.memory.width if self.memory else sum(widths)
        self.state_size, self._burn_in = (recurrence.state_size, recurrence.burn_in) if recurrence else (0, 0)
        self.reader = reader_for(config, task)
        """What turns sequences from replay into the batches that this encoder takes, if it has memory."""

    def forward(self, inputs: Seen) -> Tensor:
        if isinstance(inputs, Encoded):
            return inputs.features
        if isinstance(inputs, History):
            return self._relive(inputs)
        if self.memory:
            raise UsageError(NO_HISTORY)
        return self._see(inputs)

    def with_items(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """Returns the features, and those [B, items, item_width] of the set that `algo.picks` names."""
        with self._precision(inputs):
            features, items = self._encode(inputs)
        assert items is not None
        return features.float(), items.float()

    def recall(self, inputs: Tensors, state: Tensor) -> tuple[Encoded, Tensor]:
        """Takes one step from the states [B]. Returns what a policy acts on, and the next states."""
        assert self.memory
        features, state = self.memory.step(self._see(inputs), inputs[PREVIOUS], state)
        return Encoded(features, {MASK: inputs[MASK]} if MASK in inputs else {}), state

    def unroll(self, inputs: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features and the states after each of the steps [T * B] from the states [B]."""
        assert self.memory
        return self.memory.unroll(self._see(inputs), inputs[PREVIOUS], state)

    def _relive(self, history: History) -> Tensor:
        state = history.state if self._acts else torch.zeros_like(history.state)
        if burnt := self._burn_in * len(state):
            with torch.no_grad():
                state = self.unroll(select(history.steps, slice(burnt)), state)[1][-len(state) :]
        return self.unroll(select(history.steps, slice(burnt, None)), state)[0].index_select(0, history.rows)

    def _see(self, inputs: Tensors) -> Tensor:
        if not self.bf16:
            return self._encode(inputs)[0]
        with self._precision(inputs):
            return self._encode(inputs)[0].float()

    def _precision(self, inputs: Tensors) -> AbstractContextManager[object]:
        device = next(iter(inputs.values())).device.type
        # Autocast's cache of converted weights would outlive a captured graph.
        return torch.autocast(device, torch.bfloat16, cache_enabled=False) if self.bf16 else nullcontext()

    def _encode(self, inputs: Tensors) -> tuple[Tensor, Tensor | None]:
        """Returns the features, and those of the last set's items."""
        if self.custom:
            return self.custom(inputs), None
        parts, items = [self._features_of(name, inputs[name]) for name in self._seen], None
        for encoder in self.sets.values():
            summary, items = encoder(inputs, parts)
            parts.append(summary)
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1), items

    def _features_of(self, name: str, values: Tensor) -> Tensor:
        if not is_image(name):
            return values
        return self.convolutions[name](values.contiguous(memory_format=torch.channels_last))  # It is faster.


def convolutions_for(config: Algorithm, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Returns the layers for a stacked image of this shape, and the number of features that they output."""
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

    def __init__(self, config: Algorithm, task: Task, fields: list[str]) -> None:
        super().__init__()
        assert config.encoder_class
        self._frame_stack = task.frame_stack
        self._parts = {name: part for name, part in task.parts.items() if part.field in fields}
        shapes = {name: self._shape(part) for name, part in self._parts.items()}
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
        return self.module({name: self._cut(inputs, part) for name, part in self._parts.items()})

    def _shape(self, part: Part) -> tuple[int, ...]:
        return (part.shape[0] * self._frame_stack, *part.shape[1:])

    def _cut(self, inputs: Tensors, part: Part) -> Tensor:
        if is_image(part.field):
            return inputs[part.field]
        frames = inputs[part.field].unflatten(1, (self._frame_stack, -1))
        return frames[:, :, part.start : part.start + math.prod(part.shape)].reshape(-1, *self._shape(part))
