"""A part of an update in its traced form, which can be run once it has been compiled."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optree
import torch
from torch import Tensor

from paceline.core.data import map_arrays
from paceline.core.errors import PeerLost
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.optim import GRADIENT
from paceline.learners.common.tensors import Tensors
from paceline.learners.execution.compiling.tracing import NotCompiled, Tracer
from paceline.learners.execution.plain import Part
from paceline.learners.execution.products import with_fast_products
from paceline.learners.execution.rollback import Rollback
from paceline.learners.execution.torch_internals import load_package

SECONDS_PER_STEP = 2e-6
SECONDS_PER_MULTIPLY_ADD = {"cpu": 1.5e-11, "cuda": 1e-13}
# Adam turns a gradient that is only rounding noise into a full step, so a few weights may differ by much.
TOLERANCE, ROUNDING = 0.05, 1e-6


@contextmanager
def dry_run(learner: TorchLearner) -> Iterator[None]:
    """Undoes whatever the block does to the learner, and raises if that was more than changing tensors."""
    rollback = Rollback(learner)
    holders = [held for module in learner.modules() for held in (vars(module), vars(module)["_buffers"])]
    # The rollback restores the count, and a capture that fails on a GPU must replace the generator.
    attributes = [
        (held, n, value) for held in holders for n, value in held.items() if n not in ("updates", "generator")
    ]
    try:
        with torch.random.fork_rng([learner.device] if learner.device.type == "cuda" else []):
            yield
    finally:
        changed = [name for held, name, value in attributes if held.get(name) is not value]
        for held, name, value in attributes:
            held[name] = value
        rollback.apply()
    if changed:
        raise NotCompiled(f"the update assigns to `{changed[0]}`")


class Program:
    """One part of an update, in one phase and for one shape of argument."""

    def __init__(self, learner: TorchLearner, part: Part, argument: Any, *phase: Hashable) -> None:
        """Traces the part, and leaves the learner as it was."""
        argument = map_arrays(lambda tensor: tensor.clone(memory_format=torch.contiguous_format), argument)
        with dry_run(learner):
            with Tracer(optree.tree_leaves(argument)) as tracer:
                results = part(argument, *phase)
            self.trace = tracer.finish(results)
        self._learner, self._draws, self._state = learner, tracer.draws, tracer.state
        self._names = sorted(results, key=lambda name: results[name].dim() > 0)
        self.optimizes = any("adam" in step.operator for step in self.trace.steps)
        self.is_slice = GRADIENT in results
        """Whether the part computes a share of an optimiser step, which another part then takes."""
        self.calls = 0
        """How often the update that was traced called the part."""
        self._largest_product = max(tracer.products, default=0)
        self.nominal_seconds = (
            len(self.trace.steps) * SECONDS_PER_STEP
            + sum(tracer.products) * SECONDS_PER_MULTIPLY_ADD[learner.device.type]
        )

    def load(self, package: Path) -> None:
        self._run = with_fast_products(load_package(package), self._largest_product)

    def __call__(self, argument: Any) -> Tensors:
        inputs = [tensor.contiguous() for tensor in optree.tree_leaves(argument)]
        try:
            numbers, *others = self._run([*inputs, *(draw() for draw in self._draws), *self._state])
        except RuntimeError as error:
            if self._learner.peers.count > 1:  # Compiled code passes on any error as this kind.
                raise PeerLost(str(error).partition("\n")[0]) from None
            raise
        return dict(zip(self._names, (*numbers.unbind(), *others), strict=True))

    def check(self, part: Part, argument: Any, *phase: Hashable) -> None:
        """Raises unless the plain part still has this trace, and has the same effects up to rounding."""
        again = Program(self._learner, part, argument, *phase)
        if again.trace != self.trace or not all(map(Tensor.is_set_to, again._state, self._state)):
            raise NotCompiled("the update depends on something in Python that changes")
        blocks = list(
            {t.untyped_storage(): t.new_empty(0).set_(t.untyped_storage()) for t in self._state}.values()
        )

        def effects(call: Callable[[], Tensors]) -> list[Tensor]:
            with dry_run(self._learner):
                results = call()
                return [tensor.clone() for tensor in (*(results[name] for name in self._names), *blocks)]

        plain, compiled = effects(lambda: part(argument, *phase)), effects(lambda: self(argument))
        before = [*(torch.zeros(()) for _ in self._names), *blocks]
        if not all(map(_is_close, before, plain, compiled)):
            raise NotCompiled("a compiled update differed from the plain one")


def _is_close(before: Tensor, plain: Tensor, compiled: Tensor) -> bool:
    """Judges the difference against the change that the update made, which may be tiny beside the values."""
    before, plain, compiled = (t.detach().float().nan_to_num(0, 0, 0) for t in (before, plain, compiled))
    allowed = TOLERANCE * (plain - before).abs().sum() + ROUNDING * (plain.abs().sum() + 10)
    return bool((compiled - plain).abs().sum() <= allowed)
