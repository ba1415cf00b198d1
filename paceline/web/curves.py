"""The dashboard's curves, whose size is bounded however long the run is."""

import numpy as np

MAX_POINTS = 500


class Curve:
    """A curve of at most `MAX_POINTS` points, each of which is the mean and range of consecutive values.

    When the curve is full, neighbouring points merge.
    """

    def __init__(self) -> None:
        self.count = 0
        self._width = 1
        self._x, self._sums = np.full(MAX_POINTS, -np.inf), np.zeros(MAX_POINTS)
        self._lows, self._highs = np.full(MAX_POINTS, np.inf), np.full(MAX_POINTS, -np.inf)

    def extend(self, x: np.ndarray, y: np.ndarray) -> None:
        """Adds values, whose x must not decrease. A y of NaN stands for a row that has no value."""
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        folds = (
            (np.maximum, self._x, x, -np.inf),
            (np.add, self._sums, y, 0.0),
            (np.minimum, self._lows, y, np.inf),
            (np.maximum, self._highs, y, -np.inf),
        )
        while self.count + len(y) > MAX_POINTS * self._width:
            self._width *= 2
            for fold, points, _, empty in folds:
                points[:] = np.append(fold(points[::2], points[1::2]), np.full(MAX_POINTS // 2, empty))
        owners = (self.count + np.arange(len(y))) // self._width
        for fold, points, values, _ in folds:
            fold.at(points, owners, values)
        self.count += len(y)

    def as_json(self) -> dict[str, list[float]]:
        sizes = np.minimum(self._width, self.count - np.arange(0, self.count, self._width))
        used = len(sizes)
        return {
            "x": self._x[:used].tolist(),
            "mean": (self._sums[:used] / sizes).tolist(),
            "low": self._lows[:used].tolist(),
            "high": self._highs[:used].tolist(),
        }
