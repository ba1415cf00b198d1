"""Prints how a TORCS run does in races of three laps, in which it starts last behind five robots.

python -m benchmarks.torcs_races examples/runs/torcs_race
"""

import argparse
from itertools import cycle
from pathlib import Path
from statistics import median

import gymnasium as gym
import yaml

import paceline
import paceline.envs

RACE = {"opponents": 5, "start": "standing", "laps": 3, "time_limit": None}


def race(run: Path, task: dict, track: str, seed: int) -> dict:
    """Returns the `info` of the race's last step."""
    agent = paceline.load(run)
    with gym.make(task["id"], **task["kwargs"] | RACE | {"track": track}) as env:
        observation, info = env.reset(seed=seed)
        while "end" not in info:
            observation, *_, info = env.step(agent.act(observation))
    return info


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--races", type=int, default=20)
    parser.add_argument("--tracks", nargs="+", help="By default, these are the run's own.")
    arguments = parser.parse_args()
    task = yaml.safe_load((arguments.run / "config.yaml").read_bytes())["env"]
    results: dict[str, list[dict]] = {track: [] for track in arguments.tracks or task["kwargs"]["track"]}
    for seed, track in zip(range(arguments.races), cycle(results)):
        results[track].append(race(arguments.run, task, track, seed))

    print("| Track | Places | Contacts | Median damage | Wins | Wins without contact |")
    print("|---|---|---|---|---|---|")
    for track, ends in results.items():
        places = ", ".join(str(end["place"]) if end["end"] == "laps" else "out" for end in ends)
        contacts = ", ".join(str(end["contacts"]) for end in ends)
        damage = median(end["damage"] for end in ends)
        wins = [end["contacts"] for end in ends if end["place"] == 1]
        print(f"| {track} | {places} | {contacts} | {damage:,.0f} | {len(wins)} | {wins.count(0)} |")


if __name__ == "__main__":
    main()
