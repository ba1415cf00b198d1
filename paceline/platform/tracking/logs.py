"""Writes a run's logs, which are append-only files with one JSON object per line."""

import json
import math
from collections.abc import Mapping
from pathlib import Path


class JsonLines:
    """A log that is open for appending rows."""

    def __init__(self, path: Path, keep_bytes: int | None = None) -> None:
        """Moves lines past `keep_bytes`, whose training was lost to a kill, to `<name>.undone.jsonl`."""
        self._file = path.open("a+b", buffering=0)
        size = self.size
        if keep_bytes is not None and size > keep_bytes:
            self._file.seek(keep_bytes)
            with path.with_suffix(".undone.jsonl").open("ab") as undone:
                undone.write(self._file.readall().rstrip(b"\n") + b"\n")
            self._file.truncate(keep_bytes)

    @property
    def size(self) -> int:
        return self._file.seek(0, 2)

    def write(self, *rows: Mapping[str, object]) -> None:
        """Raises `OSError` on a full disk, and leaves no partial line behind."""
        data = "".join(json.dumps(_finite(row)) + "\n" for row in rows).encode()
        written = self._file.write(data)
        if written < len(data):
            self._file.truncate(self.size - written)
            raise OSError(f"No space left for {self._file.name}")

    def close(self) -> None:
        self._file.close()


def _finite(row: Mapping[str, object]) -> dict[str, object]:
    """Returns the row without NaNs and infinities, which JSON cannot hold."""
    return {key: value for key, value in row.items() if not isinstance(value, float) or math.isfinite(value)}
