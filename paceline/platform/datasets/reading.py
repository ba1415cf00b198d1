"""Opens a Minari dataset, checks it against an environment, and gives its episodes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from gymnasium import Space

from paceline.actors.recorded import Recording, find_unusable
from paceline.core.errors import UsageError
from paceline.envs.spaces import Codec
from paceline.platform.config.extras import require_extra
from paceline.platform.datasets.space_check import describe_mismatch

METADATA = "metadata.json"


class Dataset:
    """A dataset whose spaces are known to fit."""

    def __init__(self, location: str, observation_space: Space, action_space: Space) -> None:
        require_extra("data", "minari", "data.path")
        from minari.dataset.minari_storage import MinariStorage

        self._name, folder = f"data.path={location}", _find(location)
        with self._reading():
            # Without its spaces, Minari would import and build whichever environment the dataset names.
            if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
                raise UsageError(
                    f"{self._name} does not state its spaces. Save it again with a newer Minari."
                )
            self._storage = storage = MinariStorage.read(folder)
            self.episodes, self.steps = int(storage.total_episodes), int(storage.total_steps)
        if mismatch := describe_mismatch(
            storage.observation_space, observation_space, "observation"
        ) or describe_mismatch(storage.action_space, action_space, "action"):
            raise UsageError(
                f"{self._name} does not fit the environment: {mismatch}. "
                "Train with the env settings that it was recorded with, or record it again."
            )
        if not self.steps:
            raise UsageError(f"{self._name} holds no step. Record some episodes.")

    def read(self, codec: Codec) -> Iterator[Recording]:
        with self._reading():
            for number, episode in enumerate(self._storage.get_episodes(range(self.episodes))):
                rewards = np.asarray(episode["rewards"], float).ravel()
                if not len(rewards):
                    continue
                observations = codec.split(episode["observations"])
                recording = Recording(
                    observations, episode["actions"], rewards, bool(episode["terminations"][-1])
                )
                if any(len(array) != len(rewards) + 1 for array in observations):
                    raise ValueError(f"episode {number} should have one observation more than it has steps")
                if name := find_unusable(recording, codec):
                    raise UsageError(
                        f"Episode {number} of {self._name} holds a NaN or an infinity in its {name}. "
                        "Correct it, or leave that episode out."
                    )
                yield recording._replace(observations=[np.nan_to_num(array) for array in observations])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise UsageError(f"{self._name} needs a package that is not installed: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AssertionError, NotImplementedError) as error:
            raise UsageError(f"Cannot read {self._name}: {error!r}. Copy or record it again.") from error


def _find(location: str) -> Path:
    """Returns the folder that holds a dataset's metadata, given the dataset's folder or its id."""
    store = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    given = Path(location).expanduser()
    for folder in (given / "data", given, store / location / "data"):
        if (folder / METADATA).is_file():
            return folder
    raise UsageError(
        f"data.path={location} is neither a Minari dataset's folder nor the id of one in {store}. "
        "Check the path, or get a dataset with `paceline record` or `minari download`."
    )
