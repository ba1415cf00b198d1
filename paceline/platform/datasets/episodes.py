"""Reads the arrays of a Minari dataset's episodes, whichever version of Minari wrote them."""

import io
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import Space

from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import ArraySpace, leaves, pick
from paceline.platform.datasets.layout import (
    MAIN_FILE,
    UNSHAPED_REWARD,
    StoredPath,
    hdf5_names,
    stored_leaves,
    stored_path,
)

if TYPE_CHECKING:
    from minari.dataset.minari_storage import MinariStorage

JPEG_START = b"\xff\xd8\xff"
Arrays = dict[StoredPath, np.ndarray]


class StoredEpisode(NamedTuple):
    """An episode as it was stored, with one array for each part of its observations and its actions."""

    observations: Arrays
    actions: Arrays
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    unshaped_rewards: np.ndarray | None


def read_episodes(storage: "MinariStorage", name: str) -> Iterator[StoredEpisode]:
    """`name` stands for the dataset in messages."""
    return _from_hdf5(storage, name) if storage.FORMAT == "hdf5" else _from_tables(storage)


def _episode(observations: Arrays, actions: Arrays, columns: Mapping[str, Any]) -> StoredEpisode:
    terminations, truncations = (
        np.asarray(columns[name]).astype(bool).ravel() for name in ("terminations", "truncations")
    )
    rewards = np.asarray(columns["rewards"]).astype(float).ravel()
    unshaped = columns[UNSHAPED_REWARD][1:] if UNSHAPED_REWARD in columns else None
    return StoredEpisode(observations, actions, rewards, terminations, truncations, unshaped)


def _from_hdf5(storage: "MinariStorage", name: str) -> Iterator[StoredEpisode]:
    """Minari's own reader fails on a key with a slash, and takes raw pixels up to 0.5.2 for JPEG."""
    import h5py

    def arrays(episode: Any, space: Space, kind: str) -> Arrays:
        parts = zip(stored_leaves(space).items(), hdf5_names(space, kind), strict=True)
        return {path: _decoded(episode[at][()], part, f"'{at}' of {name}") for (path, part), at in parts}

    with h5py.File(storage.data_path / MAIN_FILE, "r") as file:
        for number in range(storage.total_episodes):
            episode = file[f"episode_{number}"]
            observations = arrays(episode, storage.observation_space, "observations")
            yield _episode(observations, arrays(episode, storage.action_space, "actions"), episode)


def _decoded(stored: np.ndarray, space: ArraySpace, name: str) -> np.ndarray:
    """Returns the values of one part, which Minari may have stored as a JPEG file for each step."""
    from minari.dataset.minari_storage import is_image_space
    from PIL import Image

    shape = space.shape or ()
    is_raw = stored.dtype != object and math.prod(stored.shape[1:]) == math.prod(shape)
    if is_raw or not len(stored):
        return stored.reshape(len(stored), *shape)
    if np.ravel(stored[0])[:3].tobytes() != JPEG_START:
        raise ValueError(f"{name} has the shape {stored.shape}, which does not fit its space {space}")
    if not is_image_space(space):
        raise UsageError(
            f"Minari 0.5.3 stored {name} as JPEG, although it is no picture, and that changed its values. "
            "Record it again with a newer Minari."
        )
    return np.array([np.asarray(Image.open(io.BytesIO(frame.tobytes()))) for frame in stored])


def _from_tables(storage: "MinariStorage") -> Iterator[StoredEpisode]:
    """Reads the Arrow and Parquet formats."""
    spaces = storage.observation_space, storage.action_space
    try:
        next(iter(storage.get_episodes([0])))
    except TypeError:  # Minari took the raw pixels of 0.5.2 or before for JPEG.
        storage = type(storage)(storage.data_path, *spaces, jpeg_encoding=False)
    for episode in storage.get_episodes(range(storage.total_episodes)):
        observations, actions = (
            {
                stored_path(path): np.asarray(pick(episode[kind], path))
                for path, part in leaves(space)
                if isinstance(part, ArraySpace)
            }
            for kind, space in zip(("observations", "actions"), spaces, strict=True)
        )
        yield _episode(observations, actions, episode)
