"""Shows a run's progress to the user."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from paceline.core.reports import format_return
from paceline.platform.config.schema import RunConfig

PLAIN_SECONDS = 5.0


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discards further output, where rich would exit.

        Ctrl-C on `paceline train | tee` ends the reader, and the run still has to save.
        """
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class ProgressDisplay:
    """Prints progress as a live bar on a terminal, and as plain lines anywhere else."""

    def __init__(self, limits: RunConfig | None, prefix: str = "") -> None:
        self._limits = limits or RunConfig(steps=None, updates=None)
        self._prefix = prefix
        self.training = True
        """Whether the run still trains, so that its rate and the time left mean something."""
        self._parts: list[str] = []
        self._evaluation, self._done = "", 0.0
        self._latest: dict[str, float] = {}
        self._history: deque[tuple[float, float]] = deque(maxlen=10)
        self._printed = time.monotonic()
        self._console = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: Progress | None = None
        if self._console.is_terminal and limits and not prefix:
            columns = BarColumn(16), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=self._console, auto_refresh=False)
            self._task = self._bar.add_task("starting", total=1)
            self._bar.start()

    def say(self, text: str) -> None:
        with self._surviving_a_closed_terminal():
            self._console.print(self._prefix + text)

    def show(self, row: dict[str, float], seconds: float) -> None:
        """Shows a row of metrics. `seconds` is how much of the `run.seconds` limit has been used."""
        latest = self._latest = self._latest | row
        limits, offline = self._limits, latest["updates"] and not latest["env_steps"]
        steps, limit = (latest["updates"], limits.updates) if offline else (latest["env_steps"], limits.steps)
        rate = self._rate(steps) or latest.get("actors/steps_per_second", 0)
        parts = [f"{steps:,} {'updates' if offline else 'steps'}"]
        if self.training and rate:
            parts.append(f"{rate:,.0f}/s" if rate >= 1 else f"{rate:.2g}/s")
        for label, key in (("return", "episode/return"), ("eval", "eval/return")):
            parts += [f"{label} {format_return(latest[key])}"] if key in latest else []
        left, done = [], [0.0]
        if limit:
            left += [(limit - steps) / rate] if rate else []
            done.append(steps / limit)
        if limits.seconds:
            left.append(limits.seconds - seconds)
            done.append(seconds / limits.seconds)
        if left and self.training:
            parts.append(f"{timedelta(seconds=int(max(0, min(*left, 1e9))))} left")
        self._parts, self._done = parts, max(done)
        self._draw()

    def show_evaluation(self, text: str) -> None:
        self._evaluation = text
        if text:
            self._draw()

    def _draw(self) -> None:
        line = "  ".join(filter(None, [*self._parts, self._evaluation]))
        if self._bar:
            with self._surviving_a_closed_terminal():
                self._bar.update(self._task, description=line, completed=self._done, refresh=True)
        elif time.monotonic() - self._printed >= PLAIN_SECONDS:
            self._printed = time.monotonic()
            self.say(line)

    def _rate(self, steps: float) -> float:
        """Returns the steps per second over several rows, because steps arrive a chunk at a time."""
        self._history.append((time.monotonic(), steps))
        (then, before), (now, _) = self._history[0], self._history[-1]
        return (steps - before) / (now - then) if now > then else 0.0

    def close(self) -> None:
        if self._bar:
            with self._surviving_a_closed_terminal():
                self._bar.stop()

    @contextmanager
    def _surviving_a_closed_terminal(self) -> Iterator[None]:
        """A terminal may close before its SIGHUP arrives, or without one."""
        try:
            yield
        except OSError:
            self._console.on_broken_pipe()
