"""Shows how far a long evaluation has come, on standard error."""

import sys
import time

FIRST_SECONDS = 2.0
TERMINAL_SECONDS = 0.25
PLAIN_SECONDS = 5.0
CLEAR_LINE = "\r\033[K"


class EpisodeProgress:
    """One line that a terminal keeps rewriting, or plain lines anywhere else. A quick evaluation has none."""

    def __init__(self) -> None:
        self._due, self._on_terminal = 0.0, sys.stderr.isatty()

    def show(self, player: str, done: int, steps: int, episodes: int) -> None:
        self._due = self._due or time.monotonic() + FIRST_SECONDS
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (TERMINAL_SECONDS if self._on_terminal else PLAIN_SECONDS)
            text = f"{player}: {done:,} of {episodes:,} episodes, {steps:,} steps"
            line = CLEAR_LINE + text if self._on_terminal else f"{text}\n"
            print(line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
