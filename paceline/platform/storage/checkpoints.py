"""The files that a run keeps under `checkpoints/`. docs/runs.md describes their format."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from paceline.core.data import State, Weights
from paceline.core.errors import UsageError
from paceline.platform.storage.bundles import MANIFEST, Bundle, BundleSeries
from paceline.platform.storage.progress import Progress

INTERIM_KEPT = 2  # The one before stays for whoever has just opened it.


class Checkpoints:
    """A run's latest states, its best policy and its replay.

    Replay is saved apart, so that a stop with little time left still saves the learner.
    """

    def __init__(self, run_folder: Path, warn: Callable[[str], None]) -> None:
        folder = run_folder / "checkpoints"
        self.states, self.bests, self._former_bests, self.replays = (
            BundleSeries(folder, kind) for kind in ("state", "best", "former-best", "replay")
        )
        self._warn = warn
        self._interim: dict[Path, bool] = {}

    def save(self, manifest: Mapping[str, object], state: State, weights: Weights, keep: int) -> None:
        """Adds a state, and keeps the newest `keep`. Those marked `interim` do not count, and soon go."""
        self.states.write(manifest, [("state", state), ("policy", weights._asdict())], keep=None)
        paths = self.states.paths()
        interim = [path for path in paths if self._is_interim(path)]
        kept = [path for path in paths if path not in interim]
        for path in kept[:-keep] + (interim[:-INTERIM_KEPT] if manifest["interim"] else interim):
            self.states.remove(path)

    def _is_interim(self, path: Path) -> bool:
        if path not in self._interim:
            with suppress(OSError, ValueError):
                self._interim[path] = json.loads((path / MANIFEST).read_text()).get("interim", False)
        return self._interim.get(path, False)

    def drop_replay(self) -> bool:
        """Removes the saved replay, and returns whether there was any."""
        paths = self.replays.paths()
        for path in paths:
            self.replays.remove(path)
        return bool(paths)

    def drop_older_interim(self) -> None:
        """Removes the interim states that a newer state has replaced."""
        for path in filter(self._is_interim, self.states.paths()[:-1]):
            self.states.remove(path)

    def set_best_aside(self) -> None:
        """Keeps the best policy under another name, so that the next evaluation becomes the best."""
        for path in self.bests.paths():
            self._former_bests.adopt(path)

    def bring_best_back(self, fits: Callable[[Bundle], bool]) -> bool:
        """Makes the newest former best that fits the best again, and returns whether there was one."""
        if formers := list(filter(fits, self._former_bests.intact())):
            self.bests.adopt(formers[-1].path)
        return bool(formers)

    def at_step(self, step: int) -> Bundle:
        """Returns the newest state of this step. A run without actors counts its updates."""
        kept = {Progress(**bundle.manifest["progress"]).step: bundle for bundle in self.states.intact()}
        if step not in kept:
            steps = f"Choose from: {', '.join(map(str, kept))}" if kept else "The run has none"
            raise UsageError(
                f"There is no checkpoint of step {step!r}. {steps}. A higher checkpoint.keep keeps more."
            )
        return kept[step]

    def latest(self) -> Bundle | None:
        return self.states.newest(self._warn)

    def best(self) -> Bundle | None:
        return self.bests.newest(self._warn)

    def replay(self) -> Bundle | None:
        return self.replays.newest(self._warn)
