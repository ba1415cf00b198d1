"""Curves of bounded size, however long the run."""

MAX_POINTS = 500


class Curve:
    """Each point is the mean and range of `width` consecutive values. When full, neighbours are merged."""

    def __init__(self) -> None:
        self._width = 1
        self._points: list[list[float]] = []  # [count, last x, sum, lowest, highest]

    def add(self, x: float, y: float) -> None:
        points = self._points
        if points and points[-1][0] < self._width:
            count, _, total, lowest, highest = points[-1]
            points[-1] = [count + 1, x, total + y, y if y < lowest else lowest, y if y > highest else highest]
        elif len(points) < MAX_POINTS:
            points.append([1, x, y, y, y])
        else:
            self._width *= 2
            self._points = [
                [a[0] + b[0], b[1], a[2] + b[2], min(a[3], b[3]), max(a[4], b[4])]
                for a, b in zip(points[::2], points[1::2], strict=True)
            ]
            self.add(x, y)

    def as_json(self) -> dict[str, list[float]]:
        return {
            "x": [point[1] for point in self._points],
            "mean": [point[2] / point[0] for point in self._points],
            "low": [point[3] for point in self._points],
            "high": [point[4] for point in self._points],
        }
