"""Keeps a job's results for each version of the user's code, with the present one under the job's name."""

from itertools import count

import fsspec
from fsspec.implementations.local import LocalFileSystem

from paceline.core.errors import RunError
from paceline.platform.config.secrets import hide_secrets


def exchange(location: str, theirs: str | None, ours: str | None) -> str:
    """Moves the job at `location` aside, and brings back any that was trained with the code `ours`.

    Returns the name that the job's folder has got.
    """
    store, path = fsspec.core.url_to_fs(location, use_listings_cache=False, skip_instance_cache=True)
    try:
        names = (_aside(path, theirs) + (f"-{number}" if number > 1 else "") for number in count(1))
        aside = next(name for name in names if not store.find(name))
        _move(store, path, aside)
        if ours and store.find(_aside(path, ours)):
            _move(store, _aside(path, ours), path)
    except Exception as error:  # Each store's client has exceptions of its own.
        raise RunError(
            f"{hide_secrets(location)} was trained with other code, and cannot be moved aside ({error}). "
            "Choose another run.dir."
        ) from error
    return aside.rpartition("/")[2]


def _move(store: fsspec.AbstractFileSystem, source: str, target: str) -> None:
    """An object store cannot rename a folder, so every file is copied before the first is removed."""
    if isinstance(store, LocalFileSystem):
        store.mv(source, target)
        return
    files = [file for file in store.find(source) if not file.endswith("/")]
    for file in files:
        store.cp_file(file, target + file.removeprefix(source))
    for file in files:
        store.rm_file(file)


def _aside(path: str, code: str | None) -> str:
    return f"{path},code={code if code and code.isalnum() else 'unknown'}"
