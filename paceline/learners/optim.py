"""Adam and target networks over one flat tensor per network: a few kernels an update, however many layers."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


def flatten_parameters(network: nn.Module) -> Tensor:
    """Move the parameters into one tensor and return it. Do this once the network is on its device."""
    parameters = list(network.parameters())
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view_as(parameter)
    return flat


class Adam(nn.Module):
    """torch's fused Adam, with clipping. A non-finite gradient skips the step, with no host sync."""

    mean: Tensor
    mean_square: Tensor
    steps: Tensor
    skipped: Tensor

    def __init__(
        self, network: nn.Module, lr: float, eps: float = 1e-8, max_norm: float | None = None
    ) -> None:
        super().__init__()
        self.lr = lr
        self.flat = flatten_parameters(network)
        self.trained = list(network.parameters())
        self._eps = eps
        self._max_norm = max_norm
        self.register_buffer("mean", torch.zeros_like(self.flat))
        self.register_buffer("mean_square", torch.zeros_like(self.flat))
        self.register_buffer("steps", self.flat.new_zeros(()))
        self.register_buffer("skipped", self.flat.new_zeros(()), persistent=False)

    def minimize(self, loss: Tensor) -> Tensor:
        return minimize(loss, self)[0]

    def step(self, gradients: Sequence[Tensor]) -> Tensor:
        gradient = torch.cat([part.flatten() for part in gradients])
        norm = gradient.dot(gradient).sqrt()
        not_finite = (norm * 0 != 0).float()
        self.skipped += not_finite
        adam(
            [self.flat], [gradient], [self.mean], [self.mean_square], [], [self.steps],
            fused=True, found_inf=not_finite,
            grad_scale=None if self._max_norm is None else (norm / self._max_norm).clamp(min=1),
            lr=self.lr, beta1=0.9, beta2=0.999, eps=self._eps,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        return norm


def minimize(loss: Tensor, *optimizers: Adam) -> list[Tensor]:
    """One step down `loss`, for these optimisers' networks alone. Returns gradient norms before clipping."""
    gradients = iter(torch.autograd.grad(loss, [p for optimizer in optimizers for p in optimizer.trained]))
    return [optimizer.step([next(gradients) for _ in optimizer.trained]) for optimizer in optimizers]


class Target(nn.Module):
    """A frozen copy of a network that follows the one an optimiser trains."""

    def __init__(self, network: nn.Module, optimizer: Adam) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self._flat = flatten_parameters(self.network)
        self._source = optimizer.flat

    def forward(self, *inputs: object) -> Tensor:
        return self.network(*inputs)

    def follow(self, tau: float = 1.0) -> None:
        """target <- τ online + (1 - τ) target"""
        self._flat.lerp_(self._source, tau)
