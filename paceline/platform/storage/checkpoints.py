"""The files that a run keeps under `checkpoints/`. docs/runs.md describes their format."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from paceline.core.data import State, Weights
from paceline.core.errors import UsageError
from paceline.platform.storage.bundles import Bundle, BundleSeries
from paceline.platform.storage.progress import Progress


class Checkpoints:
    """A run's latest states, its best policy and its replay.

    Replay is saved apart, so that a stop with little time left still saves the learner.
    """

    def __init__(self, run_folder: Path, warn: Callable[[str], None]) -> None:
        folder = run_folder / "checkpoints"
        self._states, self._bests, self._former_bests, self.replays = (
            BundleSeries(folder, kind) for kind in ("state", "best", "former-best", "replay")
        )
        self._warn = warn

    def save(
        self, description: Mapping[str, object], progress: Progress, state: State, weights: Weights, keep: int
    ) -> None:
        """`description` goes into the manifest, and says what the run was trained on."""
        files = [("state", state), ("policy", weights._asdict())]
        self._states.write({**description, "progress": asdict(progress)}, files, keep)

    def save_best(
        self, description: Mapping[str, object], weights: Weights, eval_return: float, measure: float | None
    ) -> None:
        """`measure` is the mean that chose these weights, with the sign that makes higher better."""
        manifest = {**description, "eval_return": eval_return, "measure": measure}
        self._bests.write(manifest, [("policy", weights._asdict())], 1)

    def set_best_aside(self) -> None:
        """Keeps the best policy under another name, so that the next evaluation becomes the best."""
        self._bests.move_to(self._former_bests)

    def bring_best_back(self, fits: Callable[[Bundle], bool]) -> bool:
        """Makes the newest former best that fits the best again, and returns whether there was one."""
        if formers := list(filter(fits, self._former_bests.intact())):
            self._bests.adopt(formers[-1].path)
        return bool(formers)

    def at_step(self, step: int) -> Bundle:
        """Returns the newest state of this step. A run without actors counts its updates."""
        kept = {Progress(**bundle.manifest["progress"]).step: bundle for bundle in self._states.intact()}
        if step not in kept:
            steps = f"Choose from: {', '.join(map(str, kept))}" if kept else "The run has none"
            raise UsageError(
                f"There is no checkpoint of step {step!r}. {steps}. A higher checkpoint.keep keeps more."
            )
        return kept[step]

    def amend_progress(self, progress: Progress) -> None:
        self._states.amend({"progress": asdict(progress)})

    def latest(self) -> Bundle | None:
        return self._states.newest(self._warn)

    def best(self) -> Bundle | None:
        return self._bests.newest(self._warn)

    def replay(self) -> Bundle | None:
        return self.replays.newest(self._warn)
