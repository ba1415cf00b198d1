"""Prints the table of a TORCS run's clean laps on all the road tracks, beside the best robot's.

python -m benchmarks.torcs_roads examples/runs/torcs_roads
"""

import argparse
import contextlib
import io
import json
from pathlib import Path

import yaml

from paceline.envs.torcs.engine.install import find_install
from paceline.platform import cli


def roads() -> list[str]:
    return [track for track, file in find_install().tracks().items() if file.parents[1].name == "road"]


def evaluate(run: Path, track: str, laps: int) -> dict:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        overrides = f"env.kwargs.track={track}", f"env.eval_kwargs.laps={laps}", "env.eval_kwargs.opponents=0"
        cli.main(["eval", str(run), "--json", "--episodes", "1", *overrides])
    return json.loads(output.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--laps", type=int, default=3)
    arguments = parser.parse_args()
    trained_on = yaml.safe_load((arguments.run / "config.yaml").read_bytes())["env"]["kwargs"]["track"]
    print("| Track | Trained on | Clean laps | Best clean lap | Best robot's lap | Lead |")
    print("|---|---|---|---|---|---|")
    for track in roads():
        result = evaluate(arguments.run, track, arguments.laps)
        clean, theirs = result["clean_lap_times"], min(result["robot_lap_times"])
        ours, lead = (f"{min(clean):.2f}", f"{1 - min(clean) / theirs:+.1%}") if clean else ("–", "–")
        cells = track, "yes" if track in trained_on else "**no**", len(clean), ours, f"{theirs:.2f}", lead
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
