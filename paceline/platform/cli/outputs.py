"""The files that a command is asked to make: checked before the work, and written whole."""

import os
from pathlib import Path

from paceline.core.errors import RunError, UsageError


def check_output(path: Path, flag: str) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {flag} {path}. Name a file in a folder that exists.")


def write_output(path: Path, content: bytes) -> None:
    """An earlier file of that name survives a failure."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise RunError(f"Cannot write {path}: {error}") from error
    print(f"Wrote {path} ({len(content) / 1e3:,.0f} kB)")
