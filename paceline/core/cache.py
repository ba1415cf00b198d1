"""The folder in which Paceline keeps what outlasts a run, for one user."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "paceline", name).absolute()
