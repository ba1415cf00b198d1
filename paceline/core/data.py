"""The arrays that travel between actors, buffers and the learner.

Shapes use T for time, E for environments, N for transitions, B for a batch and S for stacked frames.
With `algo.limits`, every `reward` has one more axis, the last, until the trainer weighs it into one number:
the reward comes first on that axis, and then each cost.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np
import optree

Array = TypeVar("Array")
Tree = TypeVar("Tree")
Index = int | slice | np.ndarray | tuple[int | slice, ...] | None
Observations = dict[str, np.ndarray]
State = dict[str, Any]
"""What an object saves in a checkpoint: nested dicts whose leaves are arrays or JSON values."""


@overload
def map_arrays(function: Callable[..., Array], tree: "Batch", *others: "Batch") -> "Batch[Array]": ...
@overload
def map_arrays(function: Callable[..., Array], tree: "Rollout", *others: "Rollout") -> "Rollout[Array]": ...
@overload
def map_arrays(
    function: Callable[..., Array], tree: "Sequences", *others: "Sequences"
) -> "Sequences[Array]": ...
@overload
def map_arrays(function: Callable[..., object], tree: Tree, *others: Tree) -> Tree: ...
def map_arrays(function: Callable[..., object], tree: Any, *others: Any) -> object:
    """Applies `function` to the matching leaves of nested named tuples and dicts. A list is a leaf."""
    return optree.tree_map(function, tree, *others, is_leaf=_is_list, none_is_leaf=True)


def leaves_of(tree: Any) -> list[Any]:
    """Returns the leaves in the order in which `map_arrays` visits them."""
    return optree.tree_leaves(tree, _is_list, none_is_leaf=True)


def _is_list(node: object) -> bool:
    return isinstance(node, list)


def select(tree: Tree, index: Index) -> Tree:
    """Indexes every array of `tree` in the same way."""
    return map_arrays(lambda array: array[index], tree)


def concatenate(trees: Sequence[Tree], axis: int = 0) -> Tree:
    """Joins the matching arrays of trees that have the same structure."""
    return map_arrays(lambda *arrays: np.concatenate(arrays, axis), *trees)


def unstack_frames(stacked: np.ndarray, frame_stack: int) -> np.ndarray:
    """Splits stacked observations [N, S * C, ...] into single frames [N * S, C, ...]."""
    return stacked.reshape(-1, stacked.shape[1] // frame_stack, *stacked.shape[2:])


def stack_frames(frames: Observations, index: np.ndarray) -> Observations:
    """Rebuilds observations [N, S * C, ...] from single frames and their positions [N, S]."""
    count, stack = index.shape
    return {
        name: array.take(index.ravel(), axis=0).reshape(count, stack * array.shape[1], *array.shape[2:])
        for name, array in frames.items()
    }


INHERITED = "inherited"
"""An array of this name among weights says that their run began with another run's policy."""
REWARD_UNIT = "reward_unit"
"""An array of this name among weights turns their critic's values into the user's units."""


class Weights(NamedTuple):
    """The arrays that a policy needs to act, including the statistics that normalise observations."""

    arrays: dict[str, np.ndarray]
    version: int
    """The number of updates that the learner had made when it published these weights."""
    env_steps: int = 0
    """The run's step count when these weights were published, which drives exploration schedules."""


class Rollout(NamedTuple, Generic[Array]):
    """Consecutive steps of several environments. Every array starts with [T, E]."""

    observation: dict[str, Array]
    action: Array
    extras: dict[str, Array]
    """What the policy returned beside its actions, such as log-probabilities."""
    reward: Array
    next_observation: dict[str, Array]
    """The observation after each step. When an episode ends, this is its last one, not the next's first."""
    terminated: Array
    truncated: Array
    episode_step: Array
    """The step's index in its episode, or -1 if the row is not a transition (an autoreset step or a NaN)."""

    @property
    def size(self) -> int:
        """The number of rows, whether or not they are transitions."""
        return np.asarray(self.episode_step).size


class Batch(NamedTuple, Generic[Array]):
    """A batch of n-step transitions, whose target is `reward + discount * value(next_observation)`."""

    observation: dict[str, Array]
    action: Array
    reward: Array
    discount: Array
    next_observation: dict[str, Array]
    weight: Array


class Sequences(NamedTuple, Generic[Array]):
    """A batch of B sequences from replay, each of T steps within one episode, burn-in included.

    Before its episode's start and after its end, a sequence is padded with copies of the nearest real step.
    """

    observation: dict[str, Array]
    """The T + S frames of all T + 1 observations, joined on the first axis after the batch's."""
    action: Array
    reward: Array
    discount: Array
    """γ for each step [B, T], or 0 where the episode terminated."""
    end: Array
    """The index [B] of the first step that is padding after the episode's end, or T if there is none."""
    state: Array
    """The actor's state [B, ...] before the sequence's first step."""
    weight: Array


class SequenceRows(NamedTuple):
    """N sequences whose observations are given as the ids [N, T + S] of their frames."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    end: np.ndarray
    state: np.ndarray
    priority: np.ndarray


class Rows(NamedTuple):
    """N transitions whose observations are given as the ids [N, S] of their frames."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray
    priority: np.ndarray
    """Each transition's first priority, or NaN if the actor gave none."""


AnyRows = Rows | SequenceRows
Drawn = Batch[np.ndarray] | Sequences[np.ndarray]
"""Either kind of batch that replay gives."""


def observation_names(data: NamedTuple) -> list[str]:
    """Returns the names of the parts of any data that hold observations, or the ids of their frames."""
    return [name for name in ("observation", "next_observation") if name in data._fields]


def frames_used(rows: AnyRows) -> np.ndarray:
    """Returns the ids [N, ...] of all the frames that each row refers to."""
    return np.concatenate([getattr(rows, name) for name in observation_names(rows)], axis=1)


def as_batch(rows: AnyRows, look_up: Callable[[np.ndarray], Observations]) -> Drawn:
    """Returns rows as a batch of equal weights. `look_up` turns frame ids into stacks of frames."""
    columns: dict[str, Any] = {name: getattr(rows, name) for name in rows._fields[:-1]}
    columns |= {name: look_up(columns[name]) for name in observation_names(rows)}
    kind = Batch if isinstance(rows, Rows) else Sequences
    return kind(**columns, weight=np.ones(len(rows.reward), np.float32))


class Transitions(NamedTuple):
    """Transitions or sequences, with one copy of every frame that they refer to. `frame_ids` is sorted."""

    rows: AnyRows
    frame_ids: np.ndarray
    frames: Observations

    @classmethod
    def pack(cls, rows: AnyRows, frame_ids: np.ndarray, frames: Observations) -> "Transitions":
        """Keeps one copy of each frame that `rows` refers to. The given frames may be in any order."""
        needed = np.unique(frames_used(rows))
        order = np.argsort(frame_ids, kind="stable")
        return cls(rows, needed, select(frames, order[np.searchsorted(frame_ids, needed, sorter=order)]))

    @classmethod
    def from_state(cls, state: State) -> "Transitions":
        kind = SequenceRows if "state" in state["rows"] else Rows
        return cls(kind(**state["rows"]), state["frame_ids"], state["frames"])

    def as_state(self) -> State:
        return {**self._asdict(), "rows": self.rows._asdict()}

    @property
    def size(self) -> int:
        return len(self.rows.reward)

    def subset(self, index: slice | np.ndarray) -> "Transitions":
        return self.pack(select(self.rows, index), self.frame_ids, self.frames)

    def unpack(self) -> Drawn:
        return as_batch(
            self.rows, lambda ids: stack_frames(self.frames, np.searchsorted(self.frame_ids, ids))
        )


class Chunk(NamedTuple):
    """The data that an actor hands to a store in one call."""

    data: Transitions | Rollout[np.ndarray]
    size: int
    """The number of steps that the chunk adds to its store."""
    sender: str
    """The name of the actor that sent the chunk. Frame ids are unique only within one sender."""
    version: int
    """The version of the weights that chose the actions."""
