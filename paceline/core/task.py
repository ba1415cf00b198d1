"""What networks and buffers need to know about an environment."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

VECTOR = "vector"
"""The observation field that holds everything that is not an image, as one vector of floats."""
MASK = "mask"
"""The observation field that says which discrete actions are allowed, if the environment has one."""
PREVIOUS = "previous"
"""The field that describes the previous action and reward, for a policy that has memory."""
JOINT = "joint"
"""The field that describes a whole multi-agent game, which only a centralised critic sees."""
CRITIC = "critic_"
"""The beginning of the name of each field that holds parts in `algo.critic_only`."""
CRITIC_VECTOR = CRITIC + VECTOR
VECTORS = (VECTOR, CRITIC_VECTOR, JOINT)
"""The fields that are vectors of measurements, in the order of their features."""
ROLE = "role"
"""The field, in a team's task and in self-play, that holds the index of each agent's policy, and the number
of the opponent from the pool that plays the agent, or else 0. No network sees it."""
ITEMS = "items"
"""The name of a field that holds a set, before its number. A graph has one more field, `edges_of` that."""
USUAL_ROWS = 32  # Estimates of memory assume this many rows in a table whose size varies.
ActionKind = Literal["discrete", "multi-discrete", "continuous", "mixed"]


@dataclass(frozen=True)
class Field:
    """The shape and type of one frame of an observation field. Images are (channels, height, width)."""

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0
    """Stored values are multiplied by this on their way into a network, so that pixels can stay uint8."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


VARYING = Field((1,), "object")
"""The field of a table whose number of rows varies. `paceline.core.sets` describes its frames."""


@dataclass(frozen=True)
class Table:
    """Describes a field that has a row for each item of a set, or for each edge of a graph."""

    name: str
    """The name of the observation's part."""
    features: int
    columns: int
    """The features are followed by the indices of an edge's two nodes, or by a `masked` item's flag."""
    dtype: str
    codes: tuple[tuple[int, int], ...]
    """The start and the length of each one-hot or binary code among the features."""
    masked: bool
    most: int
    """The limit on the number of rows."""

    @property
    def row_bytes(self) -> int:
        return self.columns * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Part:
    """The place of one array of the environment's observation: an image field, or a slice of the vector."""

    field: str
    shape: tuple[int, ...]
    start: int = 0


@dataclass(frozen=True)
class Task:
    """Describes an environment's observations and actions in the form that Paceline uses.

    Discrete actions count from 0, and continuous actions lie in [-1, 1] unless they are `unbounded`.
    """

    fields: dict[str, Field]
    actions: int
    """The number of discrete choices plus the number of continuous dimensions."""
    discrete: bool
    frame_stack: int = 1
    branches: tuple[int, ...] = ()
    """The number of choices in each discrete part of an action that has several. `actions` counts them
    all."""
    parts: dict[str, Part] = field(default_factory=dict)
    """The arrays of the observation by the environment's own names, which a user's encoder is given."""
    codes: tuple[tuple[int, int], ...] = ()
    """The start and the length of each one-hot or binary code in the vector."""
    raw_images: bool = False
    """Whether images of floats stay as they are when the other observations are standardised."""
    unbounded: bool = False
    """Whether the actions are real numbers of any size, which reach the environment as they are."""
    members: dict[str, "Task"] = field(default_factory=dict)
    """Each policy's own task, if this is the task of a team. `paceline.core.teams` describes its form."""
    tables: dict[str, Table] = field(default_factory=dict)
    """The fields that hold sets and graphs."""
    picks: str | None = None
    """The field of the set whose items the actions are, if they are."""
    agents: int = field(default=1, compare=False)
    """The number of agents in one environment, each of which is a column of a rollout."""

    @property
    def dimensions(self) -> int:
        """The number of continuous values in an action. They come after its choices, if it has both."""
        return 0 if self.discrete else self.actions - sum(self.branches)

    @property
    def action_kind(self) -> ActionKind:
        if self.branches:
            return "multi-discrete" if self.discrete else "mixed"
        return "discrete" if self.discrete else "continuous"

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if self.action_kind == "discrete" else (len(self.branches) + self.dimensions,)

    def stacked_shape(self, name: str) -> tuple[int, ...]:
        """Returns a field's shape as networks see it, with frames joined on the first axis, oldest first."""
        first, *rest = self.fields[name].shape
        return (first * self.frame_stack, *rest)

    @property
    def images(self) -> list[str]:
        return [name for name in self.fields if is_image(name)]

    @property
    def vectors(self) -> list[str]:
        return [name for name in VECTORS if name in self.fields]

    @property
    def sets(self) -> list[str]:
        """The names of the fields that hold items or nodes. The one that is picked from comes last."""
        edges = set(map(edges_of, self.tables))
        return sorted(
            (name for name in self.tables if name not in edges), key=lambda name: name == self.picks
        )

    @property
    def varying(self) -> list[str]:
        """The names of the tables whose number of rows varies."""
        return [name for name in self.tables if self.fields[name] == VARYING]

    @property
    def critic_only(self) -> list[str]:
        """The names of the fields that no policy sees, and that a deployed one is not given."""
        return list(filter(is_for_critics, self.seen_by(policy=False)))

    def seen_by(self, *, policy: bool) -> list[str]:
        """Names the fields for a policy's encoder, or else for a critic's, in the order of their features."""
        names = *self.images, *self.vectors, *self.sets
        return [name for name in names if not (policy and is_for_critics(name))]

    @property
    def measured_images(self) -> list[str]:
        """The names of the images of floats, which are in the user's units and so are standardised."""
        return [name for name in self.images if self.fields[name].dtype != "uint8" and not self.raw_images]

    @property
    def frame_bytes(self) -> int:
        rows = sum(USUAL_ROWS * self.tables[name].row_bytes for name in self.varying)
        return rows + sum(field.nbytes for field in self.fields.values())

    @property
    def observation_bytes(self) -> int:
        return self.frame_stack * self.frame_bytes

    @property
    def sample_bytes(self) -> int:
        """The size of one transition in a batch, which holds two observations."""
        return 2 * self.observation_bytes + 8 * math.prod(self.action_shape)

    @property
    def has_screen(self) -> bool:
        """Whether any image is large enough for strided convolutions, as Atari's is and MinAtar's is not."""
        return any(is_screen(self.fields[name].shape) for name in self.images)


def is_image(name: str) -> bool:
    own = name.rpartition("/")[2]
    return own not in (*VECTORS, MASK, PREVIOUS, ROLE) and ITEMS not in own


def edges_of(nodes: str) -> str:
    return f"{nodes}_edges"


def is_for_critics(name: str) -> bool:
    return name == JOINT or name.rpartition("/")[2].startswith(CRITIC)


def is_screen(shape: tuple[int, ...]) -> bool:
    return min(shape[1:]) >= 36  # This is the smallest input that DQN's convolutions accept.
