"""Compiles a trace with AOTInductor, torch's compiler for code that runs without Python."""

import math
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
import torch.utils.deterministic
from torch import Tensor, nn

from paceline.learners.execution import process_group  # noqa: F401  This defines the learners' operators.
from paceline.learners.execution.compiling.tracing import Slot, Trace
from paceline.learners.execution.torch_internals import compile_and_package, tree_leaves, tree_map_only


def compile_trace(trace: Trace, threads: int, package: Path) -> None:
    inputs = tuple(torch.empty(shape, dtype=dtype, device=device) for _, shape, dtype, device in trace.inputs)
    options = {
        "cpp.threads": threads,
        "cpp.dynamic_threads": threads > 1,  # A learner gives up threads while other work needs the cores.
        "compile_threads": 1,  # Each would be a process with its own copy of torch.
        "deterministic": True,  # On a GPU, timings would otherwise choose the order of sums.
        "memory_planning": True,
        "pattern_matcher": False,  # It would join each bias to its product again.
        # These only save the compiler's time. Code that the C++ compiler cannot build fails all the same.
        "cpp.vec_isa_ok": True,
        "aot_inductor.precompile_headers": False,
        "aot_inductor.enable_line_tables": False,
    }
    # Otherwise a CPU's threads would add scattered values in whatever order they come.
    torch.use_deterministic_algorithms(not any(tensor.is_cuda for tensor in inputs))
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    with torch.no_grad():
        compile_and_package(torch.export.export(TracedUpdate(trace), inputs, strict=False), package, options)


class TracedUpdate(nn.Module):
    """A trace as the module that the compiler takes."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Returns the trace's single numbers in one tensor, and then its other outputs."""
        trace = self._trace
        values: dict[Slot | None, Tensor] = dict(
            zip((slot for slot, *_ in trace.inputs), inputs, strict=True)
        )
        for step in trace.steps:
            args, kwargs = tree_map_only(Slot, values.__getitem__, (step.args, step.kwargs))
            operator = STAND_INS.get(step.operator) or attrgetter(step.operator)(torch.ops)
            values.update(zip(step.results, tree_leaves(operator(*args, **kwargs)), strict=False))
        outputs = [values[slot] for slot in trace.outputs]
        numbers = [tensor for tensor in outputs if not tensor.dim()]
        return [torch.stack(numbers) if numbers else torch.zeros(0), *(t.clone() for t in outputs if t.dim())]


def _arrange(flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    """Does what `as_strided` does, if possible with views that the compiler can see through."""
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    if math.prod(shape) != len(flat) or 0 in strides:
        return flat.as_strided(shape, strides)
    return flat.view([shape[axis] for axis in order]).permute([order.index(a) for a in range(len(shape))])


def _affine(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return alpha * (left @ right) + beta * bias


def _adam(
    *tensors: list[Tensor],
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    found_inf: Tensor,
    grad_scale: Tensor | float = 1.0,
    **unused: Any,
) -> None:
    """Spells out the fused step of `kit.Adam`, which the compiler could not fuse with anything else."""
    weights, gradients, means, mean_squares, _, steps = tensors
    for weight, gradient, mean, mean_square, step in zip(
        weights, gradients, means, mean_squares, steps, strict=True
    ):
        # The compiler computes an exponential once, but would repeat a power for every weight.
        first, second = (1 - (step.double() * math.log(beta)).exp() for beta in (beta1, beta2))
        rate, correction = (lr / first).float(), second.rsqrt().float()
        gradient = gradient / grad_scale
        new_mean = beta1 * mean + (1 - beta1) * gradient
        new_square = beta2 * mean_square + (1 - beta2) * gradient * gradient
        new_weight = weight - rate * new_mean / (new_square.sqrt() * correction + eps)
        for old, new in ((weight, new_weight), (mean, new_mean), (mean_square, new_square)):
            old.copy_(new.where(found_inf == 0, old))


STAND_INS: dict[str, Callable[..., object]] = {
    # A product would copy its bias to every row first. Apart, the bias is added along with the activation.
    "aten.addmm.default": _affine,
    "aten.baddbmm.default": _affine,
    "constant": torch.tensor,
    "arrange": _arrange,
    "aten._fused_adam_.default": _adam,
    "aten._fused_adam_.tensor_lr": _adam,
}
