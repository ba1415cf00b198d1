"""The base class of torch learners, which leaves only the update to each algorithm."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.data import INHERITED, State, Tree
from paceline.core.errors import UsageError
from paceline.core.pool import OpponentPool
from paceline.core.protocols import Update
from paceline.core.schedules import value_at
from paceline.core.seeding import derive_seed
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.model import ModelT
from paceline.learners.common.optim import Adam
from paceline.learners.common.peers import Peers
from paceline.learners.common.tensors import TensorBatch, Tensors, to_arrays, to_tensor, to_tensors

BatchT = TypeVar("BatchT", bound=TensorBatch)
NOT_SHARABLE = (
    "Several learners can share only a kit.TorchLearner whose optimisers are all kit.Adam, "
    "because that is where gradients are averaged. Use those, or set learner.count=1."
)


@contextmanager
def seeded_initialisation(seed: int) -> Iterator[None]:
    """Initialises the layers built inside the block from `seed`, and restores torch's global random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "initialisation"))
        yield


class TorchLearner(nn.Module, Generic[ModelT, BatchT]):
    """A learner made of torch modules. A subclass builds `model`, the part that acts, and defines `update`.

    Every submodule is saved in checkpoints: networks, target networks and optimisers alike.
    """

    model: ModelT
    update: Callable[..., Update[Tensor]]
    """Trains on one batch. If it has a parameter named `phase`, that gets the value of `phase()`."""
    captures_parts = False
    """True if `update` has no phase, but does its work through `capture` and keeps no state in Python."""
    may_slice = False
    """Whether a large batch may be worked through in slices that fit a CPU's cache. That rounds otherwise."""
    opponent_pool: OpponentPool | None = None
    """The earlier weights that play against the policy, if the run has any. The trainer adds to them."""

    def __init__(self, seed: int, device: str) -> None:
        super().__init__()
        self.updates = 0
        """The number of updates before the coming one. The trainer counts them."""
        self.fitted = False
        """True once value scales have been fitted to the first rewards seen, here or on a hub."""
        self.inherited = False
        """True if the run began with another run's policy."""
        self.device = torch.device(device)
        self.generator = torch.Generator(device).manual_seed(derive_seed(seed, "updates"))
        self.peers = Peers()
        self.capturer: Callable[[Callable[[Any], Tensors], Any], Tensors] | None = None
        """What `capture` hands its calls to. The trainer sets this."""

    def capture(self, function: Callable[[Tree], Tensors], argument: Tree) -> Tensors:
        """Calls a part of an update that has no phase, so that this part can be captured and replayed."""
        return self.capturer(function, argument) if self.capturer else function(argument)

    def noise(self, *shape: int) -> torch.Tensor:
        """Draws standard normal values from the learner's own generator, which checkpoints include."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def row_noise(self, rows: int, *shape: int) -> torch.Tensor:
        """Draws noise for each row of a batch. Several learners each get their rows of a common draw."""
        return self.peers.own_rows(self.noise, rows, *shape)

    def share_updates_with(self, peers: Peers) -> None:
        """Makes every optimiser step follow the mean of all the learners' gradients."""
        if not self._adams() or self.holds_torch_optimizer():
            raise UsageError(NOT_SHARABLE)
        self.peers = peers
        for optimizer in self._adams():
            optimizer.peers = peers

    def holds_torch_optimizer(self) -> bool:
        """Returns whether the learner holds an optimiser of `torch.optim`, whose state is in no module."""
        held = [value for module in self.modules() for value in vars(module).values()]
        held += [item for value in held if isinstance(value, list | tuple) for item in value]
        held += [item for value in held if isinstance(value, dict) for item in value.values()]
        return any(isinstance(value, torch.optim.Optimizer) for value in held)

    def count_optimizer_steps(self) -> int:
        return max((int(optimizer.steps) for optimizer in self._adams()), default=0)

    def _adams(self) -> list[Adam]:
        return [module for module in self.modules() if isinstance(module, Adam)]

    def update_in_phase(self, batch: Any, phase: Hashable) -> Update[Tensor]:
        """Calls `update`, and leaves the count of updates as it was, even if `update` adds to it."""
        updates = self.updates
        update = partial(self.update, phase=phase) if self._takes_phase else self.update
        try:
            return self.sequence_reader.update(update, batch) if self.sequence_reader else update(batch)
        finally:
            self.updates = updates

    def without_history(self, group: Any) -> Any:
        """Returns a group as `prepare` and `after_group` take it, with transitions in place of sequences."""
        return self.sequence_reader.plain_transitions(group) if self.sequence_reader else group

    @cached_property
    def sequence_reader(self) -> Any:
        """What turns sequences from replay into batches, or None if the networks train on none."""
        return next((module.reader for module in self.modules() if isinstance(module, Encoder)), None)

    @cached_property
    def _takes_phase(self) -> bool:
        return "phase" in inspect.signature(self.update).parameters

    def prepare(self, group: BatchT, env_steps: int) -> None:
        """Runs before a group's updates, and adds its observations to the running statistics.

        With several learners, each gets the whole group here and in `after_group`, and its share in `update`.
        """
        self.model.inputs.observe(group.observation)

    def in_reward_units(self) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the tensors that are rescaled with the unit of rewards, and the logarithms of such."""
        return [], []

    def follow_schedules(self, env_steps: int) -> dict[str, float]:
        """Sets the learning rates for this step. Returns the first as a metric, if it has a schedule."""
        optimizers = self._adams()
        for optimizer in optimizers:
            optimizer.follow_schedule(env_steps)
        first = optimizers[0].schedule if optimizers else None
        return {"lr": value_at(first, env_steps)} if isinstance(first, list) else {}

    def after_group(self, group: BatchT) -> None:
        """Runs after a group's updates, for changes that must not come before them."""

    def phase(self) -> Hashable | None:
        """Returns which branches the coming update takes, or None if it must not be captured as a whole."""
        return None

    def is_due(self, period: int) -> bool:
        """Returns whether the coming update is the last of a period of so many updates."""
        return (self.updates + 1) % period == 0

    def take_skipped(self) -> int:
        """Returns how many updates had a non-finite gradient since the last call."""
        counters = [module.skipped for module in self.children() if isinstance(module, Adam)]
        skipped = max((int(counter) for counter in counters), default=0)
        for counter in counters:
            counter.zero_()
        return skipped

    def acting_arrays(self) -> dict[str, np.ndarray]:
        return to_arrays(self.model) | ({INHERITED: np.ones(())} if self.inherited else {})

    def shared_arrays(self) -> dict[str, np.ndarray]:
        networks = {name: child for name, child in self.named_children() if not isinstance(child, Adam)}
        return to_arrays(nn.ModuleDict(networks))

    def load_shared(self, arrays: dict[str, np.ndarray]) -> None:
        self.load_state_dict(to_tensors(arrays), strict=False)
        self.fitted = True

    def state(self) -> State:
        generator = {self.device.type: self.generator.get_state().numpy()}
        state = {"tensors": to_arrays(self), "updates": self.updates, "generator": generator}
        return state | ({INHERITED: True} if self.inherited else {}) | self._pool_state()

    def restore(self, state: State) -> None:
        arrays: dict[str, np.ndarray] = state["tensors"]
        self.load_state_dict(to_tensors(arrays))
        self.updates, self.inherited = state["updates"], state.get(INHERITED, False)
        self.fitted = self.updates > 0 or self.inherited or state.get("fitted", False)
        self._restore_pool(state)
        # CPU and CUDA generators have nothing in common, so a change of device starts a new stream.
        if self.device.type in state["generator"]:
            self.generator.set_state(to_tensor(state["generator"][self.device.type]))
        else:
            self.generator.manual_seed(derive_seed(self.generator.initial_seed(), self.updates))

    def _pool_state(self) -> State:
        return {"pool": self.opponent_pool.state()} if self.opponent_pool else {}

    def _restore_pool(self, state: State) -> None:
        if self.opponent_pool and "pool" in state:
            self.opponent_pool.restore(state["pool"])


def next_update(learner: TorchLearner, batch: TensorBatch) -> Update[Tensor]:
    """Makes and counts one plain update of a learner that has no trainer, such as a member of a team."""
    update = learner.update_in_phase(batch, learner.phase())
    learner.updates += 1
    return update
