"""Adam and target networks. Each keeps a network in one flat tensor, so a step takes only a few kernels."""

import copy
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from paceline.core.schedules import Scheduled, value_at
from paceline.learners.common.networks import LARGE_LAYER
from paceline.learners.common.peers import Peers

Network = TypeVar("Network", bound=nn.Module)
GRADIENT = "gradient"
"""The result of a captured part that computes a share of an optimiser step's gradient, as one flat tensor."""


def _trainable(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Moves the parameters into one tensor and returns it. They must already be on their device."""
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view_as(parameter)
    return flat


def _unconstrained(network: nn.Module) -> None:
    """Leaves the weights where Adam put them."""


class Adam(nn.Module):
    """Torch's fused Adam with gradient clipping. It skips a non-finite gradient without waiting for a GPU."""

    mean: Tensor
    mean_square: Tensor
    steps: Tensor
    skipped: Tensor

    def __init__(
        self,
        network: nn.Module,
        lr: Scheduled,
        eps: float = 1e-8,
        max_norm: float | None = None,
        constraint: Callable[[nn.Module], None] = _unconstrained,
    ) -> None:
        """`constraint` corrects the network's weights in place, at the start and after each step."""
        super().__init__()
        self._constrain = partial(constraint, network)
        self._constrain()
        self.peers = Peers()
        self.trained = _trainable(network)
        self.flat = _flatten(self.trained)
        self._sizes = [parameter.numel() for parameter in self.trained]
        self._prefers_layers = max(self._sizes) >= LARGE_LAYER or constraint is not _unconstrained
        self.schedule = lr
        # As a tensor, the rate can change under a recorded update.
        self.lr = self.flat.new_full((), value_at(lr, 0))
        self._eps = eps
        self._max_norm = max_norm
        self.register_buffer("mean", torch.zeros_like(self.flat))
        self.register_buffer("mean_square", torch.zeros_like(self.flat))
        self.register_buffer("steps", self.flat.new_zeros(()))
        self.register_buffer("skipped", self.flat.new_zeros(()), persistent=False)

    def follow_schedule(self, env_steps: int) -> None:
        if isinstance(self.schedule, list):
            self.lr.fill_(value_at(self.schedule, env_steps))

    def minimize(self, loss: Tensor) -> Tensor:
        """Takes one step down `loss`, and returns the gradient's norm before clipping."""
        return minimize(loss, self)[0]

    @property
    def _goes_by_layers(self) -> bool:
        """Whether a step takes each parameter apart, which can pay only for a lone learner on the CPU.

        Joining large gradients costs more than it saves. And where a constraint changes single parameters of
        a flat tensor, the compiler rewrites that whole tensor for each of them.
        """
        return self._prefers_layers and self.peers.count == 1 and not self.flat.is_cuda

    def pieces_of(self, flat: Tensor) -> list[Tensor]:
        """Splits a tensor that is laid out like the weights into the pieces that a step takes."""
        return list(flat.split(self._sizes)) if self._goes_by_layers else [flat]

    def step(self, gradients: Sequence[Tensor]) -> Tensor:
        pieces = [gradient.flatten() for gradient in gradients]
        if self._goes_by_layers:  # Small gradients are copied, because two biases may share one.
            pieces = [piece if len(piece) >= LARGE_LAYER else piece.clone() for piece in pieces]
        else:
            pieces = [self.peers.average(torch.cat(pieces))]
        flat, mean, mean_square = map(self.pieces_of, (self.flat, self.mean, self.mean_square))
        steps = [self.steps, *(self.steps.clone() for _ in pieces[1:])]
        norm = reduce(torch.add, [piece.dot(piece) for piece in pieces]).sqrt()
        not_finite = (norm - norm).nan_to_num(1.0)
        self.skipped += not_finite
        adam(
            flat, pieces, mean, mean_square, [], steps,
            fused=True, capturable=self.flat.is_cuda, found_inf=not_finite,
            grad_scale=None if self._max_norm is None else (norm / self._max_norm).clamp(min=1),
            lr=self.lr, beta1=0.9, beta2=0.999, eps=self._eps,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        self._constrain()
        return norm


def gradients_of(loss: Tensor, *optimizers: Adam) -> Sequence[Tensor]:
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.trained]
    return torch.autograd.grad(loss, parameters, materialize_grads=True)


def minimize(loss: Tensor, *optimizers: Adam) -> list[Tensor]:
    """Takes one step down `loss` with each optimiser, and returns the gradients' norms before clipping."""
    gradients = iter(gradients_of(loss, *optimizers))
    return [optimizer.step([next(gradients) for _ in optimizer.trained]) for optimizer in optimizers]


class Target(nn.Module, Generic[Network]):
    """A frozen copy of a network that follows the one an optimiser trains."""

    def __init__(self, network: Network, optimizer: Adam) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        self._flat = _flatten(_trainable(self.network))
        self.network.requires_grad_(False).eval()
        self._source, self._pieces_of = optimizer.flat, optimizer.pieces_of
        self._statistics = list(zip(self.network.buffers(), network.buffers(), strict=True))

    def forward(self, *inputs: object) -> Tensor:
        return self.network(*inputs)

    def follow(self, tau: float = 1.0) -> None:
        """Sets the target's weights to τ online + (1 - τ) target."""
        for own, online in zip(self._pieces_of(self._flat), self._pieces_of(self._source), strict=True):
            own.lerp_(online, tau)
        for own, online in self._statistics:  # A user's encoder may have batch normalisation.
            own.copy_(online)
