"""A run's events and warnings, which go to the terminal and to the dashboard's activity list."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from paceline.core.reports import Notice
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.display import ProgressDisplay
from paceline.platform.tracking.logs import JsonLines

REPEAT_WARNING_SECONDS = 60.0


class Journal:
    """Tells the user what happens in a run, and keeps the first warning on each topic."""

    def __init__(self, folder: Path, progress: Progress, display: ProgressDisplay) -> None:
        self.warnings = progress.warnings
        self.device: str | None = None
        """The device of the latest learner, or None if none has started."""
        self._progress, self._display = progress, display
        self._events = JsonLines(folder / "events.jsonl")
        self._warned: dict[str, float] = {}

    def notice(self, notice: Notice) -> None:
        self._progress.restarts += notice.restarted is not None
        self._progress.lost_transitions += notice.lost
        self._progress.lost_updates += notice.lost_updates
        self._progress.lost_seconds += notice.lost_seconds
        self.device = notice.device or self.device
        text = f"Warning: {notice.text}" if notice.warning else notice.text
        self._display.say(text)
        if notice.warning:
            first = notice.text[0] if notice.text.startswith("wandb") else notice.text[0].upper()
            self.warnings.setdefault(notice.warning, hide_secrets(first + notice.text[1:]))
        self.log_event(text, **({"restarted": notice.restarted} if notice.restarted else {}))

    def log_event(self, text: str, **details: str) -> None:
        """Adds a line to the dashboard's activity list, and prints nothing."""
        event = {"time": time.time(), "env_steps": self._progress.env_steps, "text": text}
        self._append(self._events, event | details)

    def warn(self, topic: str, text: str) -> None:
        """Warns of trouble that comes and goes, at most once a minute on each topic."""
        if time.monotonic() >= self._warned.get(topic, 0):
            self._warned[topic] = time.monotonic() + REPEAT_WARNING_SECONDS
            self.notice(Notice(f"{text}.", warning=topic))

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned:
            self.warn(topic, text)

    def listed_warnings(self) -> dict[str, list[str]]:
        """Returns the entries for status.json and summary.json, from which a resume takes the warnings."""
        return {"warnings": list(self.warnings.values()), "warning_topics": list(self.warnings)}

    def _append(self, log: JsonLines, *rows: dict[str, Any]) -> None:
        with self._surviving_a_full_disk():
            log.write(*rows)

    @contextmanager
    def _surviving_a_full_disk(self) -> Iterator[None]:
        """Turns a failure to write into a warning, because a run that cannot log may still be saved later."""
        try:
            yield
        except OSError as error:
            self.warn("logs", f"cannot write the run's logs ({error})")
