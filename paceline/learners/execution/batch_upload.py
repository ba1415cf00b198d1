"""Moves a group of batches onto the learner's device."""

from collections.abc import Iterator
from typing import Any

import optree
import torch
from torch import Tensor

from paceline.core.data import map_arrays, observation_names
from paceline.core.task import is_image
from paceline.learners.common.tensors import ArrayBatch, Tensors, Uploaded, to_tensors


class BatchUploader:
    """Sends images of bytes batch by batch, while the previous batch trains, and everything else at once."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._stream = torch.cuda.Stream() if device == "cuda" else None

    def upload(self, arrays: ArrayBatch) -> tuple[Uploaded, Iterator[Uploaded]]:
        """Returns the group [K, ...] without its images of bytes, and its K whole batches."""
        group = to_tensors(arrays)
        pixels = [n for n, frames in group.observation.items() if is_image(n) and frames.dtype == torch.uint8]
        images = {
            side: {name: getattr(group, side).pop(name) for name in pixels}
            for side in observation_names(group)
        }
        group = map_arrays(self._send, group)
        return group, self._batches(group, images)

    def _batches(self, group: Uploaded, images: dict[str, Tensors]) -> Iterator[Uploaded]:
        leaves, structure = optree.tree_flatten(group)  # type: ignore[arg-type, var-annotated]
        for k, own in enumerate(zip(*(tensor.unbind() for tensor in leaves), strict=True)):
            batch: Any = structure.unflatten(own)
            for side, frames in images.items():
                getattr(batch, side).update({name: self._send(tensor[k]) for name, tensor in frames.items()})
            yield batch

    def _send(self, tensor: Tensor) -> Tensor:
        if self._stream is None or tensor.is_cuda:
            return tensor.to(self._device)
        training = torch.cuda.current_stream()
        with torch.cuda.stream(self._stream):  # The host does not wait for a copy from pinned memory.
            sent = tensor.pin_memory().to(self._device, non_blocking=True)
        training.wait_stream(self._stream)
        sent.record_stream(training)
        return sent
