"""Writes files so that a crash or a full disk cannot leave half of one behind."""

import os
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"
"""This text is in the name of every file or folder that is still being written."""


def write_durably(path: Path, data: bytes) -> None:
    """Writes a file, and waits until its content is on the disk."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, content: str | bytes, durably: bool = True) -> None:
    """Replaces a file in one step, so that a failure leaves the earlier file as it was.

    With `durably`, the new content is on the disk before it replaces the old.
    """
    data = content.encode() if isinstance(content, str) else content
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        (write_durably if durably else Path.write_bytes)(partial, data)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        raise
