"""Merges what a plain average would get wrong: the statistics of inputs, and the unit of rewards."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.rewards import RewardScale
from paceline.learners.common.standardiser import LARGEST, Standardiser
from paceline.learners.common.tensors import to_tensors
from paceline.platform.hub.wire import Arrays


def mixed(ours: np.ndarray, theirs: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """Returns the average that gives `theirs` this share.

    Equal entries stay exactly as they are, because rounding would make a constant input seem to vary.
    """
    return np.where(ours == theirs, ours, np.asarray(share * theirs + (1 - share) * ours, ours.dtype))


def _pooled(ours: Arrays, theirs: Arrays, share: float) -> Arrays:
    """Returns one normaliser's statistics over the observations of both sides (Chan et al. 1979).

    Each of their observations has the weight `share`, and each of ours has the rest.
    """
    count, largest = mixed(ours["count"], theirs["count"], share), LARGEST[ours["mean"].dtype.name]
    weight = np.divide(share * theirs["count"], count, out=np.full(count.shape, share), where=count > 0)
    # A side that has had no usable reading of an input has no say in it.
    read_here, read_there = ((side["low"] < largest) & (side["high"] > -largest) for side in (ours, theirs))
    weight = np.where(read_here == read_there, weight, read_there)
    between = weight * (1 - weight) * np.square(theirs["mean"] - ours["mean"], dtype=np.float64)
    steady = [
        np.divide(side["steady"], side["count"], out=np.ones(count.shape), where=side["count"] > 0)
        for side in (ours, theirs)
    ]
    return {
        "count": count,
        "steady": count * np.minimum(*steady),
        "mean": mixed(ours["mean"], theirs["mean"], weight),
        "variance": mixed(ours["variance"], theirs["variance"], weight) + between,
        "low": np.minimum(ours["low"], theirs["low"]),
        "high": np.maximum(ours["high"], theirs["high"]),
    }


@dataclass(frozen=True)
class Scales:
    """The parts of a learner that scale its inputs and its rewards, by the names of their arrays."""

    normalisers: Mapping[str, Standardiser] = field(default_factory=dict)
    rewards: str | None = None
    """The name of the learner's `RewardScale`, or None if its rewards are not normalised."""
    linear: Collection[str] = ()
    """The arrays that are rescaled with the unit of rewards."""
    logs: Collection[str] = ()
    """The arrays that hold the logarithm of a value in that unit."""

    @classmethod
    def of(cls, learner: TorchLearner[Any, Any]) -> Self:
        shared, modules = learner.shared_arrays(), dict(learner.named_modules(remove_duplicate=False))
        normalisers = {
            name: module
            for name, module in modules.items()
            if isinstance(module, Standardiser) and f"{name}.mean" in shared
        }
        names = {
            id(tensor): name for name, tensor in learner.state_dict(keep_vars=True).items() if name in shared
        }
        for name, module in modules.items():
            if isinstance(module, RewardScale) and module.enabled:
                linear, logs = ([names[id(tensor)] for tensor in part] for part in learner.in_reward_units())
                return cls(normalisers, name, linear, logs)
        return cls(normalisers)

    def pooled_statistics(self, target: Arrays, worker: Arrays, share: float) -> Arrays:
        """Returns the arrays of every normaliser, as if it had seen the observations of both sides."""
        pooled: Arrays = {}
        for path, normaliser in self.normalisers.items():
            own = [name for name, _ in normaliser.named_buffers(recurse=False) if f"{path}.{name}" in target]
            ours, theirs = ({name: side[f"{path}.{name}"] for name in own} for side in (target, worker))
            normaliser.load_state_dict(to_tensors(ours | _pooled(ours, theirs, share)), strict=False)
            normaliser.derive()
            pooled |= {f"{path}.{name}": normaliser.get_buffer(name).numpy().copy() for name in own}
        return pooled

    def in_common(self, target: Arrays, worker: Arrays) -> tuple[Arrays, Arrays]:
        """Returns both in the unit of the side that has seen the larger returns, or else in the worker's."""
        if self.rewards is None:
            return target, worker
        largest = f"{self.rewards}.largest_unit"
        if target[largest] > worker[largest]:
            return target, self.converted(worker, like=target)
        return self.converted(target, like=worker), worker

    def converted(self, arrays: Arrays, like: Arrays) -> Arrays:
        """Returns weights that predict the same values as `arrays`, in the unit of `like`."""
        if self.rewards is None:
            return arrays
        unit, largest = f"{self.rewards}.unit", f"{self.rewards}.largest_unit"
        changed = {unit: like[unit], largest: like[largest]}
        if arrays[largest] > 0:
            factor = arrays[unit] / like[unit]
            changed |= {name: np.asarray(arrays[name] * factor) for name in self.linear}
            changed |= {name: np.asarray(arrays[name] + np.log(factor)) for name in self.logs}
        elif like[largest] > 0:  # Weights that have seen no reward hold no predictions worth keeping.
            changed |= {name: like[name] for name in (*self.linear, *self.logs)}
        return arrays | changed
