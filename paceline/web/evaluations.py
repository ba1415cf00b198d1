"""Follows the evaluations in a run's metrics.jsonl."""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from paceline.web.log_reader import LogReader, is_measure, parse_object, read_columns, steps_or_updates
from paceline.web.run_settings import Criterion


class EvaluationLog:
    """One run's evaluations so far, in order. They are the candidates for its chosen policy."""

    def __init__(self, folder: Path, criterion: Criterion) -> None:
        """The criterion's numbers are kept beside the return. Each is NaN where an evaluation lacks it."""
        self.criterion = criterion
        self._keys = {name: f"eval/{name}" for name in ("return", criterion.measure, *criterion.limited)}
        self._keys |= {key: key for key in criterion.multipliers}
        self.steps = self.seconds = np.empty(0)
        self.values = {name: np.empty(0) for name in self._keys}
        self.latest: dict[str, float] = {}
        """The means of the latest evaluation, by name."""
        self.complete = False
        """Whether the log has been read to its end."""
        self._reader = LogReader(folder / "metrics.jsonl")

    @property
    def outdated(self) -> bool:
        """Whether a resume has rewritten the log, so that it must be read afresh."""
        return self._reader.was_rewritten()

    def catch_up(self, deadline: float) -> None:
        """Reads new lines until `deadline`, by `time.monotonic`. A log that was complete is always read."""
        while self.complete or time.monotonic() < deadline:
            self._add(self._reader.read())
            self.complete = not self._reader.behind
            if self.complete:
                return

    def read_whole(self, lines: Iterable[bytes]) -> None:
        """Takes all the log's lines from the caller, in place of following the file."""
        self._add(lines)
        self.complete = True

    def _add(self, lines: Iterable[bytes]) -> None:
        if not (rows := [line for line in lines if b'"eval/return"' in line]):
            return
        keys = self._keys
        columns = read_columns(rows, ["eval/weights_env_steps", "updates", "seconds", *keys.values()])
        steps = steps_or_updates(columns["eval/weights_env_steps"], columns["updates"])
        whole = np.isfinite(steps + columns["eval/return"])
        self.steps = np.append(self.steps, steps[whole])
        self.seconds = np.append(self.seconds, columns["seconds"][whole])
        self.values = {name: np.append(self.values[name], columns[key][whole]) for name, key in keys.items()}
        self.latest = next(filter(None, map(_means, reversed(rows))), self.latest)


def _means(line: bytes) -> dict[str, float]:
    return {
        key.removeprefix("eval/"): value
        for key, value in parse_object(line).items()
        if key.startswith("eval/")
        and isinstance(value, int | float)
        and (is_measure(key) or key in ("eval/return", "eval/length"))
    }
