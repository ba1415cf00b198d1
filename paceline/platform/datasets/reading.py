"""Opens a Minari dataset, checks it against an environment, and gives its episodes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from gymnasium import Space, spaces

from paceline.actors.recorded import Recording, find_unusable
from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import assemble, leaves, pick
from paceline.envs.spaces import Codec
from paceline.platform.config.extras import require_extra
from paceline.platform.datasets.episodes import StoredEpisode, read_episodes
from paceline.platform.datasets.layout import MAIN_FILE, METADATA, StoredPath, stored_leaves, stored_path
from paceline.platform.datasets.space_check import describe_mismatch, describe_other_units, match_observations


class Dataset:
    """A dataset for an environment with the given spaces."""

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
        self.steps_after_ends = 0
        """The steps read so far that were left out, because their episode had already ended."""
        self._spaces = observation_space, action_space
        if not self.steps:
            raise UsageError(f"{self._name} holds no step. Record some episodes.")

    def read(self, codec: Codec) -> Iterator[tuple[int, Recording]]:
        """Yields each episode that has steps, with its number. An episode ends at its first flag."""
        storage, recorded = self._storage, stored_leaves(self._storage.observation_space)
        places, mismatch = match_observations(storage.observation_space, self._spaces[0], codec)
        self._refuse_mismatch(mismatch or describe_mismatch(storage.action_space, self._spaces[1], "action"))
        with self._reading():
            for number, episode in enumerate(read_episodes(self._storage, self._name)):
                if not len(episode.rewards):
                    continue
                recording = self._until_first_flag(episode, codec, places, number)
                self._check_values(recording, codec, number)
                for leaf, place, values in zip(codec.leaves, places, recording.observations, strict=True):
                    used = values[:-1] if recording.terminated else values
                    theirs = leaf.space if place is None else recorded[place]
                    self._refuse_mismatch(describe_other_units(theirs, leaf.space, used, leaf.name))
                observations = [np.nan_to_num(array) for array in recording.observations]
                yield number, recording._replace(observations=observations)

    def _until_first_flag(
        self, episode: StoredEpisode, codec: Codec, places: list[StoredPath | None], number: int
    ) -> Recording:
        steps = len(episode.rewards)
        observations = [  # Without a recorded mask, every action counts as allowed.
            np.ones((steps + 1, *leaf.shape), leaf.space.dtype)
            if place is None
            else episode.observations[place]
            for leaf, place in zip(codec.leaves, places, strict=True)
        ]
        actions = [episode.actions[stored_path(part.path)] for part in codec.actions.parts]
        if any(len(array) != steps + 1 for array in observations) or any(
            len(array) != steps for array in (*actions, episode.terminations, episode.truncations)
        ):
            raise UsageError(
                f"Episode {number} of {self._name} has {steps} rewards, so it needs as many actions, "
                "terminations and truncations, and one observation more. Correct what wrote it."
            )
        flags = np.flatnonzero(episode.terminations | episode.truncations)
        length = int(flags[0]) + 1 if len(flags) else steps
        self.steps_after_ends += steps - length
        return Recording(
            [array[: length + 1] for array in observations],
            assemble(codec.actions.space, (array[:length] for array in actions)),
            episode.rewards[:length],
            bool(episode.terminations[length - 1]),
            None if episode.unshaped_rewards is None else episode.unshaped_rewards[:length],
        )

    def _check_values(self, recording: Recording, codec: Codec, number: int) -> None:
        if name := find_unusable(recording, codec):
            raise UsageError(
                f"Episode {number} of {self._name} holds a NaN or an infinity in its {name}. "
                "Correct it, or leave that episode out."
            )
        for part, (_, space) in zip(codec.actions.parts, leaves(codec.actions.space), strict=True):
            values = pick(recording.actions, part.path).reshape(-1, *part.shape)
            wrong = values[(values < part.low) | (values > part.high) | (values % 1 != 0)]
            if len(wrong) and not isinstance(space, spaces.Box):  # A Box's actions are clipped.
                raise UsageError(
                    f"Episode {number} of {self._name} takes the action {wrong[0]:g}, which is not in "
                    f"{space}. Correct it, or leave that episode out."
                )

    def _refuse_mismatch(self, mismatch: str | None) -> None:
        if mismatch:
            raise UsageError(
                f"{self._name} does not fit the environment: {mismatch}. "
                "Train with the env settings that it was recorded with, or record it again."
            )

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
        if (folder / MAIN_FILE).is_file():
            raise UsageError(
                f"data.path={location} has no {METADATA} beside its {MAIN_FILE}, as datasets from before "
                "Minari 0.5 do not. Copy that file too, or save the episodes again with a newer Minari."
            )
    raise UsageError(
        f"data.path={location} is neither a Minari dataset's folder nor the id of one in {store}. "
        "Check the path, or get a dataset with `paceline record` or `minari download`."
    )
