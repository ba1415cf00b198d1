"""Following a file of JSON lines while its run writes it."""

import json
from pathlib import Path
from typing import Any

READ_BYTES = 2 << 20
REMEMBERED_BYTES = 256


def parse_object(text: str | bytes) -> dict[str, Any]:
    """Empty for anything but a JSON object: one bad line must not take the page down."""
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


class Tail:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last_read = b""
        self.behind = False
        """Whether the last `read` left more to come."""

    def was_rewritten(self) -> bool:
        """A resume cuts a log back to its checkpoint."""
        return self._read(self._offset - len(self._last_read), len(self._last_read)) != self._last_read

    def read(self) -> list[dict[str, Any]]:
        """The next whole lines, up to a bounded amount."""
        data = self._read(self._offset, READ_BYTES)
        self.behind = len(data) == READ_BYTES
        data = data[: data.rfind(b"\n") + 1 or (len(data) if self.behind else 0)]
        self._offset += len(data)
        self._last_read = (self._last_read + data)[-REMEMBERED_BYTES:]
        return [
            row for line in data.decode(errors="replace").split("\n") if line and (row := parse_object(line))
        ]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with self._path.open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError:
            return b""
