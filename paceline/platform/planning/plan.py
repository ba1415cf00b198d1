"""A run's complete settings, together with what was learned about its environment."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from paceline.core.data import Transitions
from paceline.core.nesting import merged, nested
from paceline.core.recurrence import task_seen_by
from paceline.core.seeding import Seeds
from paceline.core.task import Task
from paceline.envs.codecs import CodecRules, Spaces
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.remote import REMOTE_ID
from paceline.envs.remote.env import RemoteSettings
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.platform.config.schema import Config
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.data_paths.base import DataPath
from paceline.platform.data_paths.choice import data_path_for
from paceline.platform.datasets.reading import Dataset
from paceline.platform.planning.recorded_data import load_transitions


def make_task(config: Config, codec: Codec | GameCodec) -> Task:
    return task_seen_by(config.algo, codec.task(config.env.frame_stack))


@dataclass(frozen=True)
class Plan:
    """Everything that is decided before a run starts. Each part of the run gets only its own share of it."""

    config: Config
    source: EnvSource
    training_source: EnvSource
    """The environment with `env.training_wrappers` around it too."""
    spaces: Spaces
    """The environment's observation space and action space, with their keys in the networks' order."""
    task: Task
    given: frozenset[str]
    """The keys whose values were not left to be chosen automatically."""
    resumes: int
    """The number of times that the run has been resumed."""
    values: dict[str, Any]
    """The settings as they were given, which can be resolved again with what a run has stored."""
    usual: dict[str, Any]
    """The value that each automatic setting gets if it is left out, by dotted key."""
    choice: str = ""
    """With `algo=auto`, the sentence that says which algorithm it chose, and why."""

    def with_settings(self, changes: dict[str, Any]) -> "Plan":
        """Returns a plan with other values for dotted keys that no other setting follows, such as run.dir."""
        groups = nested(changes)
        config = replace(self.config, **{g: replace(getattr(self.config, g), **groups[g]) for g in groups})
        return replace(self, config=config.freeze(), values=merged(self.values, groups))

    def settings(self) -> dict[str, Any]:
        """Returns the config without its secrets, so that it may be saved or shown."""
        return hide_secrets(asdict(self.config))

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.config.seed, self.resumes)

    @property
    def is_game(self) -> bool:
        return isinstance(self.spaces[0], AgentSpaces)

    @property
    def remote(self) -> RemoteSettings | None:
        """The settings of simulators that call in, or None if the run steps its environments itself."""
        return RemoteSettings.of(self.source.kwargs) if self.source.spec.id == REMOTE_ID else None

    @property
    def rules(self) -> CodecRules:
        return CodecRules.of(self.config.algo, self.config.env.leave_out, self.spaces)

    @property
    def codec(self) -> Codec | GameCodec:
        return self.rules.codec(*self.spaces)

    @property
    def agent_codec(self) -> Codec:
        """The codec of a run that is no game."""
        return self.rules.agent_codec(*self.spaces)

    @property
    def data_path(self) -> DataPath:
        return data_path_for(self.config, self.task)

    @cached_property
    def dataset(self) -> Transitions | None:
        """The transitions of `data.path`. They are loaded on first use, as only training needs them."""
        if self.config.data.path is None:
            return None
        codec, dataset = self.agent_codec, Dataset(self.config.data.path, *self.spaces)
        return load_transitions(dataset, self.data_path, codec, self.config.env.clip_rewards)
