"""Turns stored observations into network inputs: scaled, standardised, and with a usable action mask."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from paceline.core.task import CRITIC_VECTOR, JOINT, MASK, PREVIOUS, VECTOR, Table, Task
from paceline.learners.common.history import Encoded, History, Seen, mask_of
from paceline.learners.common.standardiser import Standardiser
from paceline.learners.common.tensors import Tensors

FORBIDDEN = -1e30  # A masked action gets this score.


class PreviousStep(Standardiser):
    """Turns the `PREVIOUS` field into a network's input: the action with choices one-hot, the reward and a 1.

    All of it is 0 at the start of an episode.
    """

    def __init__(self, task: Task, normalize: bool) -> None:
        super().__init__()
        self._normalize = normalize
        self._choices = task.branches or ((task.actions,) if task.discrete else ())
        # In a team, the field has room for the widest member's action.
        spare = task.fields[PREVIOUS].shape[0] - len(self._choices) - task.dimensions - 3
        self._sizes = [len(self._choices), task.dimensions, spare, 1, 1, 1]
        if normalize:
            self.keep_statistics((1,))

    def forward(self, previous: Tensor) -> Tensor:
        choices, values, _, reward, known, goes_on = self._split(previous)
        codes = [
            choices[:, i, None] == torch.arange(n, device=choices.device) for i, n in enumerate(self._choices)
        ]
        # A reward that is not known counts as a usual one.
        reward = (self.standardise(reward) if self._normalize else reward) * known
        return torch.cat([*codes, values.clamp(-1, 1), reward, goes_on], 1) * goes_on

    def observe(self, previous: Tensor, valid: Tensor | None) -> None:
        if self._normalize:
            *_, reward, known, _ = self._split(previous.flatten(0, -2))
            self.fold_in(reward, known if valid is None else known * valid.reshape(-1, 1))

    def _split(self, previous: Tensor) -> Sequence[Tensor]:
        return previous[:, -sum(self._sizes) :].split(self._sizes, 1)  # Only the newest frame counts.


class TableInputs(Standardiser):
    """Standardises the features of a set's items, or of a graph's edges, by statistics that rows share."""

    def __init__(self, table: Table, normalize: bool) -> None:
        super().__init__()
        self._sizes = [1, table.features, table.columns - table.features]
        self._normalize = normalize and table.features > 0
        if self._normalize:
            self.keep_statistics((table.features,), table.dtype)
            for start, length in table.codes:
                self.active[start : start + length] = False

    def forward(self, rows: Tensor) -> Tensor:
        if not self._normalize:
            return rows.float()
        present, features, marks = rows.split(self._sizes, -1)
        return torch.cat([present.float(), self.standardise(features), marks.float()], -1)

    def observe(self, rows: Tensor, valid: Tensor | None) -> None:
        if self._normalize:
            present, features, _ = rows.split(self._sizes, -1)
            self.fold_in(features, present if valid is None else present * valid[..., None, None])


class Inputs(Standardiser):
    """Scales images and, if asked, standardises what is measured in the user's units.

    Standardising covers vectors and sets, apart from one-hot codes, and each channel of an image of floats.
    The statistics travel with the weights. Each field is read on its own, so an observation may lack some.
    """

    def __init__(self, task: Task, normalize: bool, *, channels_last: bool = False) -> None:
        """`channels_last` gives images the layout in memory that suits convolutions. Shapes stay the same."""
        super().__init__()
        self.task, self._channels_last = task, channels_last
        self._choices, self._dimensions = task.actions - task.dimensions, task.dimensions
        self._scales = {name: task.fields[name].scale for name in task.images}
        self._measured = [*task.vectors, *task.measured_images] if normalize else []
        self.previous = PreviousStep(task, normalize) if PREVIOUS in task.fields else None
        self.joint, self.critic = Standardiser(), Standardiser()
        self.images = nn.ModuleDict({name: Standardiser() for name in task.measured_images})
        self.tables = nn.ModuleDict({name: TableInputs(own, normalize) for name, own in task.tables.items()})
        for name in self._measured:
            shape = task.stacked_shape(name)
            shape = shape[:1] + (1,) * (len(shape) - 1)  # An image has statistics for each channel.
            self._statistics(name).keep_statistics(shape, task.fields[name].dtype)
        for start, length in task.codes if VECTOR in self._measured else ():
            self.active.view(task.frame_stack, -1)[:, start : start + length] = False

    def forward(self, observation: Seen) -> Seen:
        if isinstance(observation, Encoded):
            return observation
        if isinstance(observation, History):
            return observation._replace(steps=self(observation.steps), present=self(observation.present))
        return {name: self._read(name, values) for name, values in observation.items()}

    def observe(self, observation: Tensors, valid: Tensor | None = None) -> None:
        """Folds observations, with any leading axes, into the statistics. Only `valid` rows count."""
        for name in self._measured:
            self._statistics(name).fold_in(observation[name], valid)
        for name, table in self.tables.items():
            assert isinstance(table, TableInputs)
            table.observe(observation[name], valid)
        if self.previous:
            self.previous.observe(observation[PREVIOUS], valid)

    def start_blank(self) -> None:
        """Makes every measured input 0 until observations have shown how large they are."""
        for part in self.modules():
            if isinstance(part, Standardiser) and hasattr(part, "scale"):
                part.scale.masked_fill_(part.active, 0)

    def usual(self, name: str) -> Tensor:
        """Returns what may stand in for a missing reading of this field: the mean, or else 0."""
        return self._statistics(name).mean if name in self._measured else torch.zeros(())

    def _statistics(self, name: str) -> Standardiser:
        found = {VECTOR: self, CRITIC_VECTOR: self.critic, JOINT: self.joint}.get(name) or self.images[name]
        assert isinstance(found, Standardiser)
        return found

    def _read(self, name: str, values: Tensor) -> Tensor:
        if name in self._measured:
            return self._statistics(name).standardise(values)
        if name in self._scales:
            return self._scale(values, self._scales[name])
        if name in self.task.tables:
            return self.tables[name](values)
        if name == PREVIOUS and self.previous:
            return self.previous(values)
        return self._usable(values) if name == MASK else values.float()

    def _scale(self, image: Tensor, scale: float) -> Tensor:
        if self._channels_last:  # Moving bytes in this way is faster than torch's own change of layout.
            image = torch.stack(image.unbind(1), -1).permute(0, 3, 1, 2)
        # Multiplying bytes by a float takes twice as long as converting them first.
        return image.to(torch.float32, copy=True).mul_(scale)

    def _usable(self, mask: Tensor) -> Tensor:
        if self.task.picks in self.task.varying:  # It came with a set's padding, and is ready.
            return mask
        allowed = mask[:, -self._choices :] > 0  # Only the newest frame's mask counts.
        # A last observation may allow nothing, yet after a time limit its value is needed.
        allowed = allowed | (allowed.sum(1, keepdim=True) == 0)
        if not self._dimensions:
            return allowed
        return torch.cat([allowed, allowed.new_ones(allowed.shape[0], self._dimensions)], 1)


def for_each_action(scores: Tensor, actions: int, absent: float) -> Tensor:
    """Returns scores [B, actions]. Those of a picked set end with its padding, and the rest are `absent`."""
    return nn.functional.pad(scores, (0, actions - scores.shape[1]), value=absent)


def masked(scores: Tensor, inputs: Seen) -> Tensor:
    """Returns scores or logits [B, actions] in which no forbidden action can win, all of them finite."""
    return scores if (allowed := mask_of(inputs)) is None else scores.where(allowed, FORBIDDEN)
