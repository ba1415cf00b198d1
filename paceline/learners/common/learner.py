"""The plumbing under every torch policy and learner, so that their own files hold only the algorithm."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from paceline.core.data import Batch, Observations, State, Weights, map_arrays
from paceline.core.protocols import Update
from paceline.core.seeding import derive_seed
from paceline.learners.common.inputs import Tensors
from paceline.learners.common.optim import Adam


def to_tensors(tree: Any, device: torch.device | str = "cpu") -> Any:
    # Arrays from the object store are read-only, which torch does not support.
    return map_arrays(lambda a: torch.from_numpy(a if a.flags.writeable else a.copy()).to(device), tree)


def _to_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in module.state_dict().items()}


@contextmanager
def seeded_initialisation(seed: int) -> Iterator[None]:
    """Layers built inside start from `seed`, and torch's global random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "initialisation"))
        yield


class TorchPolicy:
    """`model` is the same kind of module as its learner's, and has an `inputs` normaliser."""

    def __init__(self, model: Any) -> None:
        self.model = model.requires_grad_(False).eval()
        self.version = self.env_steps = 0
        self._arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    def load(self, weights: Weights) -> None:
        for name, array in self._arrays.items():
            array[...] = weights.arrays[name]
        self.version, self.env_steps = weights.version, weights.env_steps

    def inputs(self, observation: Observations) -> Tensors:
        return self.model.inputs({name: torch.from_numpy(array) for name, array in observation.items()})

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        """On tensors alone, because this is also what `paceline export` traces."""
        raise NotImplementedError

    @torch.inference_mode()
    def act(self, observation: Observations) -> np.ndarray:
        return self.best_action(self.inputs(observation)).numpy()

    def priorities(self, batch: Batch[np.ndarray]) -> np.ndarray:
        return np.full(len(batch.reward), np.nan)


class TorchLearner(nn.Module):
    """Every submodule (networks, targets, optimisers) is saved. `model` is the part that acts."""

    model: Any

    def __init__(self, seed: int, device: str) -> None:
        super().__init__()
        self.updates = 0
        self.fitted = False
        """Whether scales have been fitted to the first rewards seen, here or on a hub."""
        self.device = torch.device(device)
        self.generator = torch.Generator(device).manual_seed(derive_seed(seed, "updates"))

    def noise(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def update(self, batch: Any) -> Update:
        raise NotImplementedError

    def prepare(self, group: Any, env_steps: int) -> None:
        self.model.inputs.observe(group.observation)

    def after_group(self, group: Any) -> None:
        """Is called once a group's updates are made, for changes that must not come before them."""

    def phase(self) -> Hashable | None:
        return None

    def take_skipped(self) -> int:
        """How many updates had a non-finite gradient since the last call."""
        counters = [module.skipped for module in self.children() if isinstance(module, Adam)]
        skipped = max((int(counter) for counter in counters), default=0)
        for counter in counters:
            counter.zero_()
        return skipped

    def acting_arrays(self) -> dict[str, np.ndarray]:
        return _to_arrays(self.model)

    def shared_arrays(self) -> dict[str, np.ndarray]:
        networks = {name: child for name, child in self.named_children() if not isinstance(child, Adam)}
        return _to_arrays(nn.ModuleDict(networks))

    def load_shared(self, arrays: dict[str, np.ndarray]) -> None:
        self.load_state_dict(to_tensors(arrays), strict=False)
        self.fitted = True

    def state(self) -> State:
        generator = {self.device.type: self.generator.get_state().numpy()}
        return {"tensors": _to_arrays(self), "updates": self.updates, "generator": generator}

    def restore(self, state: State) -> None:
        self.load_state_dict(to_tensors(state["tensors"]))
        self.updates = state["updates"]
        self.fitted = self.updates > 0
        # CPU and CUDA generators have nothing in common, so a change of device starts a new stream.
        if self.device.type in state["generator"]:
            self.generator.set_state(to_tensors(state["generator"][self.device.type]))
        else:
            self.generator.manual_seed(derive_seed(self.generator.initial_seed(), self.updates))
