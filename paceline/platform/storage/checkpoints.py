"""The files that a run keeps under `checkpoints/`. docs/runs.md describes their format."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from paceline.core.data import State, Weights
from paceline.platform.storage.bundles import Bundle, BundleSeries
from paceline.platform.storage.progress import Progress


class Checkpoints:
    """A run's latest states, its best policy and its replay.

    Replay is saved apart, so that a stop with little time left still saves the learner.
    """

    def __init__(self, run_folder: Path, warn: Callable[[str], None]) -> None:
        folder = run_folder / "checkpoints"
        self._states, self._bests, self.replays = (
            BundleSeries(folder, kind) for kind in ("state", "best", "replay")
        )
        self._warn = warn

    def save(
        self, description: Mapping[str, object], progress: Progress, state: State, weights: Weights, keep: int
    ) -> None:
        """`description` goes into the manifest, and says what the run was trained on."""
        files = [("state", state), ("policy", weights._asdict())]
        self._states.write({**description, "progress": asdict(progress)}, files, keep)

    def save_best(self, description: Mapping[str, object], weights: Weights, eval_return: float) -> None:
        self._bests.write({**description, "eval_return": eval_return}, [("policy", weights._asdict())], 1)

    def amend_progress(self, progress: Progress) -> None:
        self._states.amend({"progress": asdict(progress)})

    def latest(self) -> Bundle | None:
        return self._states.newest(self._warn)

    def best(self) -> Bundle | None:
        return self._bests.newest(self._warn)

    def replay(self) -> Bundle | None:
        return self.replays.newest(self._warn)
