"""Writes episodes as a Minari dataset, which appears whole or not at all."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from gymnasium import Space, spaces

from paceline.actors.recorded import Recording
from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import ArraySpace, assemble


def check_destination(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--out {folder} already holds something. Name a new folder, or an empty one.")


def write_dataset(
    folder: Path, observation_space: Space, action_space: Space, recordings: Iterable[Recording], source: str
) -> None:
    """Writes each episode as it comes. `source` says who played them."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    folder, observed = folder.resolve(), _arrays_only(observation_space)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=f".{folder.name[:100]}-", dir=folder.parent)
    except OSError as error:
        raise UsageError(f"Cannot write --out {folder}: {error.strerror}. Choose another folder.") from None
    with scratch as name:
        (draft := Path(name, "dataset")).mkdir()
        # JPEG, which is Minari's default for images, would change the pixels.
        storage = MinariStorage.new(draft / "data", observed, action_space, jpeg_encoding=False)
        for observations, actions, rewards, terminated in recordings:
            is_last = np.arange(len(rewards)) == len(rewards) - 1
            episode = EpisodeBuffer(
                observations=assemble(observed, iter(observations)),
                actions=actions,
                rewards=list(rewards),
                terminations=list(is_last & terminated),
                truncations=list(is_last & (not terminated)),
            )
            storage.update_episodes([episode])
        stem = re.sub(r"[^\w-]+", "-", folder.name, flags=re.ASCII)
        dataset_id = stem if re.search(r".-v\d+$", stem) else f"{stem}-v0"
        storage.update_metadata(
            {"dataset_id": dataset_id, "minari_version": minari.__version__, "algorithm_name": source}
        )
        draft.replace(folder)


def _arrays_only(space: Space) -> Space:
    """Leaves out the parts that networks do not see, such as a mission's text, which Minari may refuse."""
    kept = ArraySpace | spaces.Dict | spaces.Tuple
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            [(key, _arrays_only(part)) for key, part in space.items() if isinstance(part, kept)]
        )
    if isinstance(space, spaces.Tuple) and not all(isinstance(part, kept) for part in space):
        raise UsageError(f"The observation {space} has a part that is no array. Put its parts in a Dict.")
    return spaces.Tuple(map(_arrays_only, space)) if isinstance(space, spaces.Tuple) else space
