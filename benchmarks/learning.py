"""Trains with the given settings for several seeds, one after another, and prints what each reached.

python -m benchmarks.learning experiment=td3_pendulum --seeds 0 1 2 3 4
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measurement import run_process
from benchmarks.runs import start, summary


def train(folder: Path, overrides: list[str], seed: int) -> str:
    arguments = "train", "wandb.mode=disabled", *overrides, f"seed={seed}", f"run.dir={folder}"
    if start(*arguments, stdout=subprocess.DEVNULL).wait():
        return f"| {seed} | failed | | | |"
    result = summary(folder)
    cells = [seed, f"{result['eval_return']:,.1f}", f"{result['env_steps']:,}", f"{result['seconds']:.0f}"]
    return f"| {' | '.join(map(str, cells))} | {laps(folder)} |"


def laps(folder: Path) -> str:
    if "paceline/Torcs-v0" not in (folder / "config.yaml").read_text():
        return ""
    texts = []
    for name, flags in (("latest", ["--latest"]), ("best", [])):
        played = json.loads(run_process(sys.executable, "-m", "paceline", "eval", folder, "--json", *flags))
        texts.append(
            f"{name}: {', '.join(f'{lap:.2f}' for lap in played['clean_lap_times']) or 'no clean lap'}"
        )
    return "; ".join(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    arguments = parser.parse_args()
    print(*arguments.overrides)
    print("| Seed | Evaluation return | Steps | Seconds | Laps |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            folder = (arguments.keep or Path(scratch)).resolve() / f"seed={seed}"
            print(train(folder, arguments.overrides, seed), flush=True)


if __name__ == "__main__":
    main()
