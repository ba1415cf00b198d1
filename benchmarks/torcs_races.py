"""Prints how a TORCS run does on every road, in races of three laps that it starts last behind five robots.

python -m benchmarks.torcs_races examples/runs/torcs_race
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import gymnasium as gym
import yaml

import paceline
import paceline.envs
from benchmarks.torcs_roads import roads
from paceline.envs.torcs.engine.install import find_install

LAPS = 3
RACE = {"ghosts": 0, "opponents": 5, "start": "standing", "laps": LAPS, "time_limit": None}


def race(run: Path, task: dict, track: str, seed: int) -> dict:
    """Returns the `info` of the race's last step. The seed sets the order of the grid."""
    agent = paceline.load(run)
    with gym.make(task["id"], **task["kwargs"] | RACE | {"track": track}) as env:
        observation, info = env.reset(seed=seed)
        while "end" not in info:
            observation, *_, info = env.step(agent.act(observation))
    return info


def totals(name: str, ends: Sequence[dict]) -> str:
    finished = sum(end["end"] == "laps" for end in ends)
    on_the_road = sum(len(end["lap_times"]) == LAPS for end in ends)
    wins, contacts = sum(end["place"] == 1 for end in ends), sum(end["contacts"] for end in ends)
    return (
        f"{name}: {len(ends)} races, {finished} finished ({on_the_road} without leaving the road), "
        f"{wins} won, {contacts} contacts."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--races", type=int, default=3, help="on each track")
    parser.add_argument("--tracks", nargs="+", help="By default, these are all the roads.")
    arguments = parser.parse_args()
    task = yaml.safe_load((arguments.run / "config.yaml").read_bytes())["env"]
    results: dict[str, list[dict]] = {"Trained on": [], "Unseen": []}
    print("| Track | Trained on | Places | Contacts |\n|---|---|---|---|")
    for track in arguments.tracks or roads():
        number = list(find_install().tracks()).index(track)  # Each track has grids of its own.
        seeds = range(number * arguments.races, (number + 1) * arguments.races)
        ends = [race(arguments.run, task, track, seed) for seed in seeds]
        is_known = track in task["kwargs"]["track"]
        results["Trained on" if is_known else "Unseen"] += ends
        places = ", ".join(str(end["place"]) if end["end"] == "laps" else "out" for end in ends)
        contacts = ", ".join(str(end["contacts"]) for end in ends)
        print(f"| {track} | {'yes' if is_known else '**no**'} | {places} | {contacts} |", flush=True)
    print("", *(totals(name, ends) for name, ends in results.items()), sep="\n")


if __name__ == "__main__":
    main()
