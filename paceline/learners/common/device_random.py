"""Random draws as tensors on a device."""

from collections.abc import Sequence

import torch
from torch import Tensor


class DeviceRandom:
    """Has those methods of NumPy's `Generator` that policies explore with, and draws in float32."""

    def __init__(self, seed: int, device: str) -> None:
        self._generator, self._device = torch.Generator(device).manual_seed(seed), device

    def standard_normal(self, size: Sequence[int], dtype: object = None) -> Tensor:
        return torch.randn(size, generator=self._generator, device=self._device)

    def random(self, size: Sequence[int]) -> Tensor:
        return torch.rand(size, generator=self._generator, device=self._device)

    def gumbel(self, size: Sequence[int]) -> Tensor:
        # A draw of exactly 0 would give -inf, and so let a forbidden action win.
        return -(-self.random(size).clamp(min=1e-20).log()).log()
