"""Prints how often a Go1 run falls and how well it follows its commands, beside a robot that stands still.

python -m benchmarks.go1 examples/runs/go1
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

import paceline
from paceline.envs.pools import PoolVector

TASK = "Go1JoystickFlatTerrain-v1"
COMMAND = np.s_[:, 45:48]  # In `state`: the forward speed, the sideways speed and the rate of turning.
VELOCITY = np.s_[:, [57, 58, 50]]  # In `privileged_state`: the true values of those three.
Controller = Callable[[np.ndarray], np.ndarray]


class Walks(NamedTuple):
    """The number of falls, and the mean errors over all steps, in m/s and in rad/s."""

    falls: int
    velocity_error: float
    turning_error: float


def measure(act: Controller, episodes: int, seed: int) -> Walks:
    """Plays whole episodes with the task's own settings. The controller is given only `state`."""
    errors, falls, going = [], 0, np.ones(episodes, bool)
    with closing(PoolVector(TASK, episodes)) as robots:
        seen, _ = robots.reset(seed=seed)
        while going.any():
            command = seen["state"][COMMAND].copy()
            seen, _, fell, timed_out, _ = robots.step(act(seen["state"]))
            errors.append((seen["privileged_state"][VELOCITY] - command)[going])
            falls += np.count_nonzero(fell & going)
            going &= ~(fell | timed_out)
    forward, sideways, turning = np.concatenate(errors).T
    return Walks(falls, np.hypot(forward, sideways).mean(), np.abs(turning).mean())


def policy_of(run: str) -> Controller:
    agent = paceline.load(run)
    return lambda state: agent.act({"state": state})


def stand_still(state: np.ndarray) -> np.ndarray:
    return np.zeros((len(state), 12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    controllers = {"The policy": policy_of(arguments.run), "Standing still": stand_still}
    print("| Robot | Falls | Error in velocity, m/s | Error in turning, rad/s |\n|---|---|---|---|")
    for name, act in controllers.items():
        walks = measure(act, arguments.episodes, arguments.seed)
        print(
            f"| {name} | {walks.falls} | {walks.velocity_error:.3f} | {walks.turning_error:.3f} |", flush=True
        )


if __name__ == "__main__":
    main()
