"""The interface between the tracker and the services that it copies metrics to."""

from pathlib import Path
from typing import Any

from paceline.core.reports import Notice


class Sink:
    """A service that gets a copy of the metrics. It overrides what it needs, and only `finish` may block."""

    def log(self, row: dict[str, float]) -> None:
        """Takes a row that has just been appended to metrics.jsonl."""

    def add_video(self, path: Path, env_steps: int) -> None:
        """Takes the video of an evaluation."""

    def take_notices(self) -> list[Notice]:
        """Returns what the user should hear about this service since the last call."""
        return []

    def finish(self, failed: bool, score: dict[str, Any], policy: Path | None) -> None:
        """Delivers what is left, with the chosen policy's `score`, and its folder if that is to be kept."""
