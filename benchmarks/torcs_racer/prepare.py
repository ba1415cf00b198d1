"""Writes what practice among ghosts starts from: the robots' races, and a driver that ignores other cars.

python -m benchmarks.torcs_racer.prepare examples/runs/torcs_roads runs/start corkscrew e-track-3 wheel-1
"""

import argparse
import os
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np

from paceline.envs.torcs.engine.recorder import LAPS, ROBOTS, RaceRecorder
from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.engine.traffic import LANES_SIZE, RIVALS_SIZE
from paceline.envs.torcs.process.handle import SimulatorProcess
from paceline.platform.storage.bundles import BundleSeries
from paceline.platform.storage.checkpoints import Checkpoints

RACES = 12


def record_races(track: str, path: Path) -> None:
    """Saves a table for each robot in each race, with a row of `ghosts.COLUMNS` for each metre."""
    install, random, races = find_install(), np.random.default_rng(0), []
    with closing(SimulatorProcess(install, RaceRecorder, install, timeout=600)) as process:
        for _ in range(RACES):
            start = EpisodeStart(track, order=tuple(random.permutation(ROBOTS).tolist()))
            length, half_width, cars = process.call(RaceRecorder.record, start)
            races.append([_by_metre(np.array(samples), np.arange(LAPS * length)) for samples in cars])
    np.savez(path, races=np.array(races, np.float32), length=length, half_width=half_width)


def _by_metre(samples: np.ndarray, metres: np.ndarray) -> np.ndarray:
    progress, *columns = samples.T
    columns.append(1 / np.gradient(columns[0], progress))
    return np.stack([np.interp(metres, progress, column) for column in columns], 1)


def copy_driver(checkpoints: Checkpoints, out: Path) -> None:
    """Gives `rivals` and `lanes` weights of 0. The driver's are random, as it never saw another car."""
    bundle = checkpoints.latest() or checkpoints.best()
    if bundle is None:
        raise SystemExit("The driver's folder holds no checkpoint. Give a run of ppo_torcs_roads.")
    stored = bundle.read("policy")
    for name in ("policy.layers.0.weight", "critic.layers.0.weight"):
        alone = stored["arrays"][name][:, :-RIVALS_SIZE]
        stored["arrays"][name] = np.pad(alone, ((0, 0), (0, RIVALS_SIZE + LANES_SIZE)))
    description = {key: bundle.manifest[key] for key in ("config", "task", "spaces")} | {"eval_return": None}
    BundleSeries(out / "checkpoints", "best").write(description, [("policy", stored)], keep=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tracks", nargs="+")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # The simulator process imports the recorder.
    copy_driver(Checkpoints(arguments.driver, print), arguments.out)
    shutil.copy(arguments.driver / "config.yaml", arguments.out)
    for track in arguments.tracks:
        record_races(track, arguments.out / f"{track}.npz")


if __name__ == "__main__":
    main()
