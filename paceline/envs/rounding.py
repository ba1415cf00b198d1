"""Notices an environment that declares float32, and gives wider numbers whose changes float32 would lose."""

import numpy as np

ROWS_WATCHED = 1000
LARGE = 1e5  # Below this size, changes that are too small for float32 are taken for noise.
NOISE = 1e-13  # So are changes below this share of a value.


class RoundingWatch:
    """Keeps the extremes of the first values of each part, so it costs nothing later."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, np.ndarray, np.ndarray]] = {}
        self.finding: str | None = None
        """Describes a number that varied, but hardly at all once it was rounded, if there is one."""

    def watch(self, name: str, values: np.ndarray) -> None:
        rows, low, high = self._seen.get(name, (0, np.inf, -np.inf))
        if rows >= ROWS_WATCHED or not len(values):
            return
        flat = values.reshape(len(values), -1).astype(float)
        low, high = np.fmin(low, np.fmin.reduce(flat)), np.fmax(high, np.fmax.reduce(flat))
        self._seen[name] = rows + len(flat), low, high
        if rows + len(flat) >= ROWS_WATCHED:
            with np.errstate(invalid="ignore", over="ignore"):
                size, span = np.abs(high), high - low
                lost = (
                    (size > LARGE) & (span > NOISE * size) & (span < 2 * np.spacing(size.astype(np.float32)))
                )
            if lost.any():
                self.finding = f"'{name}' moves only between {low[lost][0]:.15g} and {high[lost][0]:.15g}"
