"""Append-only files of one JSON object a line."""

import json
import math
from pathlib import Path
from typing import Any


class JsonLines:
    def __init__(self, path: Path, keep_bytes: int | None = None) -> None:
        """Lines past `keep_bytes` describe training that a kill undid. They move to `<name>.undone.jsonl`."""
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

    def write(self, *rows: dict[str, Any]) -> None:
        """Raises `OSError` on a full disk, and leaves no partial line behind."""
        data = "".join(json.dumps(_finite(row)) + "\n" for row in rows).encode()
        written = self._file.write(data)
        if written < len(data):
            self._file.truncate(self.size - written)
            raise OSError(f"No space left for {self._file.name}")

    def close(self) -> None:
        self._file.close()


def _finite(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {key: value for key, value in row.items() if not isinstance(value, float) or math.isfinite(value)}
