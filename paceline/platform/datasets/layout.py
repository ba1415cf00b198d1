"""The names that a Minari dataset gives to its files, and to the parts of a space."""

from collections.abc import Iterator

from gymnasium import Space, spaces

from paceline.envs.nested_spaces import ArraySpace, KeyPath, leaves

METADATA, MAIN_FILE = "metadata.json", "main_data.hdf5"
UNSHAPED_REWARD = "infos/unshaped_reward"
"""Where an episode keeps its rewards from before `env.training_wrappers`. The first entry is the reset's."""
StoredPath = tuple[str, ...]


def stored_key(key: object) -> str:
    """Returns a Dict's key as text that HDF5 takes for one name. Such text stays as it is."""
    return {"": "%", ".": "%2E"}.get(str(key), str(key).replace("/", "%2F"))


def stored_path(path: KeyPath) -> StoredPath:
    """Returns what a part of the environment's space and the same part of a dataset's have in common."""
    return tuple(map(stored_key, path))


def stored_leaves(space: Space) -> dict[StoredPath, ArraySpace]:
    return {stored_path(path): part for path, part in leaves(space) if isinstance(part, ArraySpace)}


def hdf5_names(space: Space, name: str) -> Iterator[str]:
    """Yields where Minari's HDF5 format keeps each of the `stored_leaves` of a dataset's own space."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from hdf5_names(part, f"{name}/{key}")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from hdf5_names(part, f"{name}/_index_{index}")
    elif isinstance(space, ArraySpace):
        yield name
