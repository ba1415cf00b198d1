"""Turns stored observations into network inputs: scaled, standardised, and with a usable action mask."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from paceline.core.task import JOINT, MASK, PREVIOUS, VECTOR, Task
from paceline.learners.common.standardiser import Standardiser
from paceline.learners.common.tensors import FEATURES, GOES_ON, Tensors

FORBIDDEN = -1e30  # A masked action gets this score.


class PreviousStep(Standardiser):
    """Turns the `PREVIOUS` field into a network's input: the action with choices one-hot, and the reward."""

    def __init__(self, task: Task, normalize: bool) -> None:
        super().__init__()
        self._normalize = normalize
        self._choices = task.branches or ((task.actions,) if task.discrete else ())
        self._sizes = [len(self._choices), task.dimensions, 1, 1, 1]
        if normalize:
            self.keep_statistics((1,), torch.ones(1, dtype=torch.bool))

    def forward(self, previous: Tensor) -> Tensors:
        choices, values, reward, known, goes_on = self._split(previous)
        codes = [
            choices[:, i, None] == torch.arange(n, device=choices.device) for i, n in enumerate(self._choices)
        ]
        # A reward that is not known counts as a usual one.
        reward = (self.standardise(reward) if self._normalize else reward) * known
        return {PREVIOUS: torch.cat([*codes, values.clamp(-1, 1), reward], 1) * goes_on, GOES_ON: goes_on}

    def observe(self, previous: Tensor, valid: Tensor | None) -> None:
        if self._normalize:
            *_, reward, known, _ = self._split(previous.flatten(0, -2))
            self.fold_in(reward, known * _weights(reward, valid))

    def _split(self, previous: Tensor) -> Sequence[Tensor]:
        return previous[:, -sum(self._sizes) :].split(self._sizes, 1)  # Only the newest frame counts.


class Inputs(Standardiser):
    """Scales images and, if asked, standardises what is measured in the user's units.

    Standardising covers the vector, apart from its one-hot codes, and each channel of an image of floats.
    The statistics travel with the weights.
    """

    def __init__(self, task: Task, normalize: bool, *, channels_last: bool = False) -> None:
        """`channels_last` gives images the layout in memory that suits convolutions. Shapes stay the same."""
        super().__init__()
        self._channels_last = channels_last
        standardised = task.measured_images if normalize else []
        self._scales = {name: task.fields[name].scale for name in task.images if name not in standardised}
        self._choices, self._dimensions = task.actions - task.dimensions, task.dimensions
        self._normalize = normalize and VECTOR in task.fields
        self._wide = [
            name for name in (VECTOR, JOINT) if name in task.fields and task.fields[name].dtype == "float64"
        ]
        if self._normalize:
            measured = torch.ones(task.fields[VECTOR].shape, dtype=torch.bool)
            for start, length in task.codes:
                measured[start : start + length] = False
            self.keep_statistics(
                task.stacked_shape(VECTOR), measured.repeat(task.frame_stack), task.fields[VECTOR].dtype
            )
        self.previous = PreviousStep(task, normalize) if PREVIOUS in task.fields else None
        self.joint = Standardiser() if normalize and JOINT in task.fields else None
        if self.joint:
            shape = task.stacked_shape(JOINT)
            self.joint.keep_statistics(shape, torch.ones(shape, dtype=torch.bool), task.fields[JOINT].dtype)
        self.images = nn.ModuleDict({name: Standardiser() for name in standardised})
        for name, image in self._images():
            shape = task.stacked_shape(name)[0], 1, 1
            image.keep_statistics(shape, torch.ones(shape, dtype=torch.bool), task.fields[name].dtype)

    def forward(self, observation: Tensors) -> Tensors:
        if FEATURES in observation:
            return self._with_usable_mask(dict(observation))
        inputs = observation | {name: self._scale(observation[name], by) for name, by in self._scales.items()}
        if self._normalize:
            inputs[VECTOR] = self.standardise(inputs[VECTOR])
        else:
            inputs |= {name: inputs[name].float() for name in self._wide if name in inputs}
        for name, image in self._images():
            inputs[name] = image.standardise(observation[name])
        if self.previous:
            inputs |= self.previous(observation[PREVIOUS])
        if self.joint and JOINT in observation:
            inputs[JOINT] = self.joint.standardise(observation[JOINT])
        return self._with_usable_mask(inputs)

    def _with_usable_mask(self, inputs: Tensors) -> Tensors:
        if MASK in inputs:
            allowed = inputs[MASK][:, -self._choices :] > 0  # Only the newest frame's mask counts.
            # A last observation may allow nothing, yet after a time limit its value is needed.
            allowed = allowed | (allowed.sum(1, keepdim=True) == 0)
            unmasked = [allowed.new_ones(allowed.shape[0], self._dimensions)] if self._dimensions else []
            inputs[MASK] = torch.cat([allowed, *unmasked], 1) if unmasked else allowed
        return inputs

    def observe(self, observation: Tensors, valid: Tensor | None = None) -> None:
        """Folds observations, with any leading axes, into the statistics. Only `valid` rows count."""
        if self._normalize:
            values = observation[VECTOR].flatten(0, -2)
            self.fold_in(values, _weights(values, valid))
        if self.previous:
            self.previous.observe(observation[PREVIOUS], valid)
        if self.joint:
            values = observation[JOINT].flatten(0, -2)
            self.joint.fold_in(values, _weights(values, valid))
        for name, image in self._images():
            frames = observation[name].flatten(0, -4)
            pixels = frames.movedim(1, -1).flatten(0, -2)
            image.fold_in(pixels, _weights(frames, valid).repeat_interleave(len(pixels) // len(frames), 0))

    def start_blank(self) -> None:
        """Makes every measured input 0 until observations have shown how large they are."""
        for part in self.modules():
            if isinstance(part, Standardiser) and hasattr(part, "scale"):
                part.scale.masked_fill_(part.active, 0)

    def usual(self, name: str) -> Tensor:
        """Returns what may stand in for a missing reading of this field: the mean, or else 0."""
        if name == VECTOR and self._normalize:
            return self.mean
        return next((image.mean for own, image in self._images() if own == name), torch.zeros(()))

    def _scale(self, image: Tensor, scale: float) -> Tensor:
        if self._channels_last:  # Moving bytes in this way is faster than torch's own change of layout.
            image = torch.stack(image.unbind(1), -1).permute(0, 3, 1, 2)
        # Multiplying bytes by a float takes twice as long as converting them first.
        return image.to(torch.float32, copy=True).mul_(scale)

    def _images(self) -> list[tuple[str, Standardiser]]:
        return [(name, image) for name, image in self.images.items() if isinstance(image, Standardiser)]


def _weights(rows: Tensor, valid: Tensor | None) -> Tensor:
    return (rows.new_ones(len(rows)) if valid is None else valid.flatten().float())[:, None]


def masked(scores: Tensor, inputs: Tensors) -> Tensor:
    """Returns scores or logits [B, actions] in which no forbidden action can win, all of them finite."""
    return scores.where(inputs[MASK], FORBIDDEN) if MASK in inputs else scores
