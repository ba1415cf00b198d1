"""Keeps a stored run from having a function of its choice called as `env.id`.

A run may name any function that this user has trained with, which their cache remembers.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from paceline.core.cache import cache_folder
from paceline.core.errors import UsageError
from paceline.core.naming import GIVEN_CODE
from paceline.envs.source import is_plain_factory


def remember_factory(env_id: str) -> None:
    """Lets stored runs name this function, which has been seen to make an environment."""
    with suppress(OSError, UsageError):  # The user is then asked to name it again.
        if is_plain_factory(env_id):
            (mark := _mark_of(env_id)).parent.mkdir(0o700, parents=True, exist_ok=True)
            mark.write_text(env_id)


def check_stored_factory(env_id: str) -> None:
    """Raises `UsageError` if a stored run names a function that the user has not trained with."""
    if env_id not in GIVEN_CODE and not _mark_of(env_id).is_file() and is_plain_factory(env_id):
        raise UsageError(
            f"The run would call the function {env_id}, with which you have not trained on this machine. "
            f"If you trust it and the run's env.kwargs, say so by passing env.id={env_id}."
        )


def _mark_of(env_id: str) -> Path:
    return cache_folder("factories") / hashlib.sha256(env_id.encode()).hexdigest()
