"""Writes episodes as a Minari dataset that can be read at every moment, so that a kill loses none of them.

An HDF5 file may be damaged if its writer is killed, so no file is changed once it is part of the dataset.
Each episode gets a file of its own, which the main file links to until they are all merged into it.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from paceline.actors.recorded import Recording
from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import ArraySpace, leaves, pick
from paceline.platform.datasets.layout import MAIN_FILE, METADATA, UNSHAPED_REWARD, hdf5_names, stored_key

EPISODES = "episodes"
FIRST_LINKS = 64


def check_destination(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if nearest == folder and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--out {folder} already holds something. Name a new folder, or an empty one.")
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(f"Cannot write --out {folder}, as {nearest} takes no new folder. Choose another.")


class DatasetWriter:
    """A context that takes episodes one by one. Nothing is written before the first."""

    def __init__(self, folder: Path, observation_space: Space, action_space: Space, source: str) -> None:
        """`source` says who played the episodes."""
        import minari
        from minari.serialization import serialize_space

        self.episodes = self.steps = self._links = 0
        self._has_folder = False
        self._data, self._action_space = folder.resolve() / "data", action_space
        observed, taken = _storable(observation_space), _storable(action_space)
        self._names = [*hdf5_names(observed, "observations"), *hdf5_names(taken, "actions")]
        stem = re.sub(r"[^\w-]+", "-", self._data.parent.name, flags=re.ASCII)
        self._metadata = {
            "dataset_id": stem if re.search(r".-v\d+$", stem) else f"{stem}-v0",
            "minari_version": minari.__version__,
            "algorithm_name": source,
            "data_format": "hdf5",
            "jpeg_encoding": False,  # JPEG, which is Minari's default for images, would change the pixels.
            "observation_space": serialize_space(observed),
            "action_space": serialize_space(taken),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.episodes:
            with suppress(OSError, RuntimeError):  # Where the disk has no room for a copy, the links stay.
                self._merge()
        elif self._has_folder:
            shutil.rmtree(self._data)

    def add(self, recording: Recording) -> None:
        if not self._has_folder:
            self._make_folder()
        length = len(recording.rewards)
        is_last = np.arange(length) == length - 1
        actions = [pick(recording.actions, path) for path, _ in leaves(self._action_space)]
        arrays = dict(zip(self._names, [*recording.observations, *actions], strict=True))
        arrays["rewards"] = recording.rewards
        arrays["terminations"] = is_last & recording.terminated
        arrays["truncations"] = is_last & (not recording.terminated)
        if recording.unshaped_rewards is not None:
            arrays[UNSHAPED_REWARD] = np.append(0, recording.unshaped_rewards)
        with self._new_hdf5(_episode_file(self.episodes)) as file:
            episode = file.create_group(f"episode_{self.episodes}")
            episode.attrs.update(id=self.episodes, total_steps=length)
            episode.update(arrays)
        if self.episodes == self._links:
            self._link(max(FIRST_LINKS, 2 * self._links))
        self._describe(total_episodes=self.episodes + 1, total_steps=self.steps + length)
        self.episodes, self.steps = self.episodes + 1, self.steps + length

    def _make_folder(self) -> None:
        try:
            (self._data / EPISODES).mkdir(parents=True)
        except OSError as error:
            raise UsageError(
                f"Cannot write --out {self._data.parent}: {error.strerror}. Choose another folder."
            ) from None
        self._has_folder = True

    def _link(self, count: int) -> None:
        """Links to episodes before they exist, since readers go by the count in the metadata."""
        import h5py

        with self._new_hdf5(MAIN_FILE) as file:
            for number in range(count):
                file[f"episode_{number}"] = h5py.ExternalLink(_episode_file(number), f"episode_{number}")
        self._links = count

    def _merge(self) -> None:
        import h5py

        # The counts are written again, in case an interruption came between the file and these attributes.
        self._describe(total_episodes=self.episodes, total_steps=self.steps)
        with self._new_hdf5(MAIN_FILE, durably=True) as merged:
            for number in range(self.episodes):
                with h5py.File(self._data / _episode_file(number), "r") as file:
                    file.copy(f"episode_{number}", merged)
        megabytes = round((self._data / MAIN_FILE).stat().st_size / 1e6, 1)
        self._describe(total_episodes=self.episodes, total_steps=self.steps, dataset_size=megabytes)
        shutil.rmtree(self._data / EPISODES)

    def _describe(self, **totals: float) -> None:
        with self._draft_of(METADATA) as draft:
            draft.write_text(json.dumps(self._metadata | totals))

    @contextmanager
    def _new_hdf5(self, name: str, durably: bool = False) -> Iterator[Any]:
        import h5py

        with self._draft_of(name) as draft, draft.open("w+b") as stream:
            with h5py.File(stream, "w", track_order=True) as file:
                yield file
            if durably:
                stream.flush()
                os.fsync(stream.fileno())

    @contextmanager
    def _draft_of(self, name: str) -> Iterator[Path]:
        """Gives a file to write, which then takes the place of `name` in one step."""
        draft = self._data / EPISODES / "draft"
        try:
            yield draft
            draft.replace(self._data / name)
        finally:
            draft.unlink(missing_ok=True)


def _episode_file(number: int) -> str:
    return f"{EPISODES}/{number}.hdf5"


def _storable(space: Space) -> Space:
    """Gives a Dict keys that Minari can store, and leaves out its parts that are no arrays, such as text."""
    kept = ArraySpace | spaces.Dict | spaces.Tuple
    if isinstance(space, spaces.Dict):
        parts = [(stored_key(key), _storable(part)) for key, part in space.items() if isinstance(part, kept)]
        if len(dict(parts)) < len(parts):
            raise UsageError(f"Two of the keys {list(space)} would be stored under one name. Rename one.")
        # Minari cannot read a part that holds no array.
        return spaces.Dict([(key, part) for key, part in parts if any(leaves(part))])
    if isinstance(space, spaces.Tuple) and not all(isinstance(part, kept) for part in space):
        raise UsageError(f"The observation {space} has a part that is no array. Put its parts in a Dict.")
    return spaces.Tuple(map(_storable, space)) if isinstance(space, spaces.Tuple) else space
