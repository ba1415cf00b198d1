"""A map of the track with the racing line, coloured by speed."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import KMH
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.engine.track import TrackShapeReader
from paceline.envs.torcs.process.handle import SimulatorProcess

_PAPER, _ASPHALT, _KERB, _INK = "#0d1117", "#2a313c", "#77818f", "#e6edf3"


def plot_racing_line(
    track: str,
    positions: ArrayLike,
    speeds: ArrayLike,
    path: str | os.PathLike[str],
    title: str | None = None,
) -> None:
    """Draws `info["position"]` and `info["speed"]` (m/s) of successive steps, with later laps on top."""
    try:
        from matplotlib import colormaps
        from matplotlib.collections import LineCollection
        from matplotlib.colors import ListedColormap
        from matplotlib.figure import Figure
    except ImportError:
        raise UsageError(
            "The racing line needs matplotlib. In your Paceline checkout, run: pip install '.[video]'"
        ) from None
    points, kmh = np.asarray(positions, float), np.asarray(speeds, float) * KMH
    if kmh.ndim != 1 or len(kmh) < 2 or points.shape != (len(kmh), 2) or not np.isfinite(points).all():
        raise UsageError("A racing line needs two or more (x, y) positions, and a speed for each.")
    left, right = _edges(track)

    width, height = np.ptp(np.concatenate([left, right]), axis=0)
    figure = Figure(figsize=(10, np.clip(9 * height / width, 4, 9)), facecolor=_PAPER, layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    axes.set_axis_off()
    axes.margins(0.03)
    axes.set_title(title or track, color=_INK, fontsize=15, loc="left")
    axes.fill(*np.concatenate([left, right[::-1]]).T, color=_ASPHALT, linewidth=0)
    for edge in (left, right):
        axes.plot(*edge.T, color=_KERB, linewidth=0.7)

    # Draw the start line, and an arrow beside it that shows the direction of travel.
    across = left[0] - right[0]
    ahead = np.array([across[1], -across[0]]) / np.hypot(*across) * max(width, height) * 0.06
    axes.plot(*np.array([left[0], right[0]]).T, color=_INK, linewidth=2.5, zorder=4)
    beside = left[0] + across
    axes.annotate("", tuple(beside + ahead), tuple(beside), arrowprops={"arrowstyle": "-|>", "color": _INK})

    # The dark ends of the colour map are cut off, because they would not show on the asphalt.
    colors = ListedColormap(colormaps["turbo"](np.linspace(0.1, 0.92, 256)))
    strokes = list(np.stack([points[:-1], points[1:]], axis=1))
    line = LineCollection(strokes, array=kmh[1:], cmap=colors, linewidth=2.4, capstyle="round", zorder=3)
    line.set_clim(*np.percentile(kmh, [3, 100]))  # A standing start would use up half the scale.
    axes.add_collection(line)
    bar = figure.colorbar(line, shrink=0.6, aspect=28)
    bar.set_label("speed (km/h)", color=_INK)
    bar.ax.tick_params(colors=_INK, length=0)
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.25)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot write {path} ({error}). Give a writable .png, .svg or .pdf path.") from None


def _edges(track: str) -> np.ndarray:
    install = find_install()
    with closing(SimulatorProcess(install, TrackShapeReader, install)) as process:
        return np.array(process.call(TrackShapeReader.edges, track))
