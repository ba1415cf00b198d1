"""The experiment of Wagh, Duraimurugan and Gujar on real TORCS: a hub with one worker against a hub with two.

python -m benchmarks.paper_torcs [--seeds 0 1 2] [--out FILE.png]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measurement import BenchmarkError
from benchmarks.runs import hub, rows, start

EPISODES = 250
WINDOW = 25


class Outcome(NamedTuple):
    in_total: np.ndarray
    """Returns in the order that the hub heard of them."""
    per_worker: np.ndarray
    """The workers' mean return in their own nth episode."""
    critic_loss: np.ndarray
    """[episodes over all workers, loss]"""


def run(folder: Path, workers: int, seed: int) -> Outcome:
    with hub(folder / "hub", "experiment=paper_torcs", f"seed={seed}") as (_, url):
        processes = [
            start(
                "join",
                url,
                f"--name={i}",
                "--sync-seconds=0",
                f"seed={10 * seed + i}",
                f"run.dir={folder / str(i)}",
                stdout=subprocess.DEVNULL,
            )
            for i in range(workers)
        ]
        if any([process.wait() for process in processes]):  # noqa: C419
            raise BenchmarkError("A worker failed.")
    episodes = rows(folder / "hub", "episodes")
    each = [
        [episode["return"] for episode in episodes if episode["worker"] == str(i)][:EPISODES]
        for i in range(workers)
    ]
    losses = [
        (row["episodes"], row["learner/critic_loss"])
        for row in rows(folder / "hub")
        if "learner/critic_loss" in row
    ]
    in_total = np.array([episode["return"] for episode in episodes[:EPISODES]])
    return Outcome(in_total, np.mean(each, axis=0), np.array(losses).T)


def plot(outcomes: dict[int, list[Outcome]], path: Path) -> None:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    per_worker, in_total, loss = figure.subplots(1, 3)
    for (workers, seeds), colour in zip(outcomes.items(), ("#64748b", "#2563eb"), strict=True):
        for axes, field in ((per_worker, "per_worker"), (in_total, "in_total")):
            curves = np.array(
                [np.convolve(getattr(seed, field), np.ones(WINDOW) / WINDOW, "valid") for seed in seeds]
            )
            x = np.arange(WINDOW, EPISODES + 1)
            axes.plot(x, curves.mean(0), color=colour, label=f"{workers} worker{'s' * (workers > 1)}")
            axes.fill_between(x, curves.min(0), curves.max(0), color=colour, alpha=0.15, linewidth=0)
        for seed in seeds:
            loss.plot(*seed.critic_loss, color=colour, linewidth=1)
    per_worker.set(xlabel="Episodes of each worker", ylabel=f"Reward, mean of {WINDOW} episodes")
    in_total.set(xlabel="Episodes over all workers", ylim=per_worker.get_ylim())
    loss.set(xlabel="Episodes over all workers", ylabel="Critic loss, each seed", yscale="log")
    per_worker.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("paper_torcs.png"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = {
            n: [run(Path(scratch, f"{n}-{seed}"), n, seed) for seed in arguments.seeds] for n in (1, 2)
        }
    plot(outcomes, arguments.out)
    print(
        "| Counting | Episodes | One worker, by seed | Two workers, by seed | Factor |\n|---|---|---|---|---|"
    )
    for field in ("per_worker", "in_total"):
        for first in (EPISODES - WINDOW, 0):
            one, two = ([getattr(seed, field)[first:].mean() for seed in outcomes[n]] for n in (1, 2))
            cells = [", ".join(f"{value:.1f}" for value in values) for values in (one, two)]
            factor = np.mean(two) / np.mean(one)
            counting = field.replace("_", " ")
            print(f"| {counting} | {first + 1} to {EPISODES} | {' | '.join(cells)} | {factor:.2f} |")


if __name__ == "__main__":
    main()
