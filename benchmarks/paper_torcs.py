"""The experiment of Wagh, Duraimurugan and Gujar on real TORCS, with one worker and with more.

python -m benchmarks.paper_torcs [--seeds 0 1 2] [--out FILE.png] [--keep FILE.json]
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measurement import BenchmarkError
from benchmarks.runs import hub, rows, start

WINDOW = 25
RESAMPLES = 2000


class Setup(NamedTuple):
    """A hub's merge, its number of workers, and the episodes that each of them plays."""

    merge: str
    workers: int
    episodes: int

    @property
    def label(self) -> str:
        return f"{self.workers} worker{'s' * (self.workers > 1)}, {self.merge}"


# Adding is the fair baseline, since it leaves a lone worker to train as if there were no hub.
SETUPS = Setup("add", 1, 250), Setup("add", 2, 250), Setup("add", 4, 125), Setup("average", 2, 250)


def run(setup: Setup, seed: int) -> list[float]:
    """Returns the workers' mean return in their own nth episode."""
    settings = "experiment=paper_torcs", "eval.every=null", f"run.episodes={setup.episodes}", f"seed={seed}"
    with (
        tempfile.TemporaryDirectory() as scratch,
        hub(Path(scratch, "hub"), f"--merge={setup.merge}", *settings) as (_, url),
    ):
        folders = [Path(scratch, str(i)) for i in range(setup.workers)]
        own = [(f"--name={i}", f"seed={10 * seed + i}", f"run.dir={f}") for i, f in enumerate(folders)]
        workers = [start("join", url, "--sync-seconds=0", *each, stdout=subprocess.DEVNULL) for each in own]
        if any([worker.wait() for worker in workers]):  # noqa: C419
            raise BenchmarkError("A worker failed.")
        returns = [[row["return"] for row in rows(f, "episodes")[: setup.episodes]] for f in folders]
    return np.mean(returns, axis=0).tolist()


def smoothed(returns: np.ndarray) -> np.ndarray:
    """Returns the mean over seeds and over each `WINDOW` episodes, from [seeds, episodes]."""
    return np.convolve(returns.mean(0), np.ones(WINDOW) / WINDOW, "valid")


def episodes_to_reach(returns: np.ndarray, alone: np.ndarray) -> float:
    reached = np.flatnonzero(smoothed(returns) >= smoothed(alone)[-1])
    return WINDOW + reached[0] if len(reached) else np.inf


def with_interval(statistic: Callable[..., float], digits: int, *samples: np.ndarray) -> str:
    """Gives a 95% bootstrap interval over seeds."""
    draws = np.random.default_rng(0).integers(len(samples[0]), size=(RESAMPLES, len(samples[0])))
    values = [statistic(*(sample[draw] for sample in samples)) for draw in draws]
    low, high = np.quantile(values, [0.025, 0.975], method="nearest")
    return f"{statistic(*samples):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(results: dict[Setup, np.ndarray]) -> None:
    alone = results[SETUPS[0]]
    print("| Setup | Final reward | Episodes each to one worker's final | Final ratio | Ratio over all |")
    for setup, returns in results.items():
        pair = returns, alone[:, : setup.episodes]
        cells = [
            with_interval(lambda r: smoothed(r)[-1], 1, returns),
            with_interval(episodes_to_reach, 0, returns, alone),
            with_interval(lambda r, a: smoothed(r)[-1] / smoothed(a)[-1], 2, *pair),
            with_interval(lambda r, a: r.mean() / a.mean(), 2, *pair),
        ]
        print(f"| {setup.label} | {' | '.join(cells)} |")


def plot(results: dict[Setup, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for setup, returns in results.items():
        curves, x = np.array([smoothed(seed[None]) for seed in returns]), range(WINDOW, setup.episodes + 1)
        mean, error = curves.mean(0), curves.std(0) / np.sqrt(max(1, len(curves) - 1))
        axes.plot(x, mean, label=setup.label)
        axes.fill_between(x, mean - error, mean + error, alpha=0.15, linewidth=0)
    axes.set(xlabel="Episodes of each worker", ylabel=f"Reward over {WINDOW} episodes, ± standard error")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(8)))
    parser.add_argument("--out", type=Path, default=Path("paper_torcs.png"))
    parser.add_argument("--keep", type=Path, help="a file of finished runs, from which to go on")
    arguments = parser.parse_args()
    done = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    results = {}
    for setup in SETUPS:
        names = {seed: f"{setup.label}, seed {seed}" for seed in arguments.seeds}
        for seed, name in names.items():
            done[name] = done.get(name) or run(setup, seed)
            if arguments.keep:
                arguments.keep.write_text(json.dumps(done))
        results[setup] = np.array([done[name] for name in names.values()])
    plot(results, arguments.out)
    print_table(results)


if __name__ == "__main__":
    main()
