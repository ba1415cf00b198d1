"""Checks a command's output file before the work begins, and writes it whole afterwards."""

import os
from pathlib import Path

from paceline.core.errors import RunError, UsageError
from paceline.platform.storage.atomic import write_atomically


def check_output(path: Path, flag: str) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {flag} {path}. Name a file in a folder that exists.")


def write_output(path: Path, content: bytes) -> None:
    """Writes the file and prints its size. An earlier file of that name survives a failure."""
    try:
        write_atomically(path, content, durably=False)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error}") from error
    print(f"Wrote {path} ({len(content) / 1e3:,.0f} kB)")
