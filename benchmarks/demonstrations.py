"""What recorded episodes gain: offline on Pendulum, and mixed in on MountainCar, whose reward is sparse.

python -m benchmarks.demonstrations
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np

import paceline
from paceline.platform import cli

TARGET = -130


def pump(observation: np.ndarray) -> int:
    """Pushes the car the way that it is moving."""
    return 2 if observation[1] >= 0 else 0


def swing_up(observation: np.ndarray) -> list[float]:
    """Pumps a pendulum's energy up to that of the top, and balances it there."""
    cos, sin, speed = observation
    if cos > 0.85:
        return [-10 * np.arctan2(sin, cos) - 2 * speed]
    return [2 * np.sign(speed or 1) * np.sign(15 * (1 - cos) - speed**2 / 2)]


def command(*arguments: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.main(list(map(str, arguments))) == 0
    return output.getvalue()


def train(env: str, folder: Path, settings: dict) -> paceline.Result:
    with contextlib.redirect_stdout(io.StringIO()):
        quiet = {"runtime": "inline", "learner.threads": 1, "wandb.mode": "disabled", "run.dir": folder}
        return paceline.train(env, quiet | settings)


def mixed(scratch: Path, seeds: list[int], limit: int) -> None:
    env, data = "MountainCar-v0", scratch / "pump"
    print(
        command("record", "benchmarks.demonstrations:pump", f"env.id={env}", "--episodes", 20, "--out", data)
    )
    for path in (data, None):
        for seed in seeds:
            settings = {"data.path": path, "seed": seed, "run.target_return": TARGET, "run.steps": limit}
            result = train(env, scratch / f"{bool(path)}-{seed}", settings | {"eval.every": 2500})
            print(
                f"Data {bool(path)}, seed {seed}: {result.eval_return:.0f} at {result.env_steps:,}",
                flush=True,
            )


def offline(scratch: Path, seeds: list[int]) -> None:
    env, data, rule = "Pendulum-v1", scratch / "swing", "benchmarks.demonstrations:swing_up"
    print(command("record", rule, f"env.id={env}", "--episodes", 100, "--out", data))
    for seed in seeds:
        settings = {"algo": "td3", "data.path": data, "actors.count": 0, "run.updates": 8000, "seed": seed}
        run = train(env, scratch / f"offline-{seed}", settings | {"eval.every": None}).run_dir
        result = json.loads(command("eval", run, "--json", "--episodes", 100, "--baseline", rule))
        rule_return, interval = result["baseline"]["mean_return"], np.round(result["baseline"]["interval"], 1)
        print(
            f"Offline, seed {seed}: {result['mean_return']:.0f} against {rule_return:.0f}, {interval}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--limit", type=int, default=100_000, help="the most steps of one run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        offline(Path(scratch), arguments.seeds)
        mixed(Path(scratch), arguments.seeds, arguments.limit)


if __name__ == "__main__":
    main()
