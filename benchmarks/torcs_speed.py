"""Measures the speed and memory of `paceline/Torcs-v0`: python benchmarks/torcs_speed.py [--track NAME]

CPU time covers this process and the simulator processes. To leave out the cost of choosing actions, the
benchmark first records a run's actions and then times their replay, which TORCS repeats exactly.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import closing

import gymnasium as gym
import numpy as np
import psutil

import paceline.envs  # noqa: F401

ENV_ID = "paceline/Torcs-v0"
REPEATS = 5


def follow_road(observations: np.ndarray) -> np.ndarray:
    angle, track_pos, kmh, ahead = (observations[:, [0, 1, 2, 16]] * [1, 1, 200, 200]).T
    steer = (3 * angle - 0.5 * track_pos) * np.maximum(1, kmh / 70)
    pedal = (np.minimum(110, 25 + 1.3 * ahead) - kmh) / 20
    return np.clip(np.stack([steer, pedal], axis=1), [-1, -0.5], [1, 0.6]).astype(np.float32)


def record(count: int, steps: int, **keywords: object) -> np.ndarray:
    with closing(gym.make_vec(ENV_ID, count, **keywords)) as envs:
        observations, actions = envs.reset(seed=0)[0], []
        for _ in range(steps):
            actions.append(follow_road(observations))
            observations = envs.step(actions[-1])[0]
    return np.array(actions)


def cpu_seconds() -> float:
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def report(label: str, control_steps: int, run: Callable[[], None]) -> None:
    timings = []
    for _ in range(REPEATS):
        cpu, wall = cpu_seconds(), time.perf_counter()
        run()
        timings.append((cpu_seconds() - cpu, time.perf_counter() - wall))
    per_cpu, per_wall = control_steps / np.median(timings, axis=0)
    print(f"{label:36} {per_cpu:7,.0f} control steps per CPU second {per_wall:7,.0f} per second")


def time_one(track: str, action_repeat: int, steps: int, **keywords: object) -> None:
    actions = record(1, steps, track=track, action_repeat=action_repeat)[:, 0]
    with gym.make(ENV_ID, track=track, action_repeat=action_repeat, **keywords) as env:

        def run() -> None:
            env.reset(seed=0)
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()

        report(" ".join([f"one, action_repeat={action_repeat}", *keywords]), steps * action_repeat, run)


def time_sixteen(track: str, action_repeat: int, steps: int) -> None:
    actions = record(16, steps, track=track, action_repeat=action_repeat)
    with closing(gym.make_vec(ENV_ID, 16, track=track, action_repeat=action_repeat)) as envs:

        def run() -> None:
            envs.reset(seed=0)
            for batch in actions:
                envs.step(batch)

        report(f"sixteen, action_repeat={action_repeat}", 16 * steps * action_repeat, run)


def watch_memory(track: str, resets: int = 3000) -> None:
    started = time.perf_counter()
    with gym.make(ENV_ID, track=track) as env:
        print(f"start-up: {time.perf_counter() - started:.2f} s")
        (simulator,) = psutil.Process().children()
        cpu = cpu_seconds()
        for count in range(1, resets + 1):
            env.reset()
            if count in (100, 1000, resets):
                print(f"simulator after {count:5,} resets: {simulator.memory_info().rss / 1e6:.2f} MB")
        print(f"one reset: {(cpu_seconds() - cpu) / resets * 1e3:.1f} CPU ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--track", default="g-track-1")
    track = parser.parse_args().track
    time_one(track, 1, 10_000)
    time_one(track, 5, 3000)
    time_sixteen(track, 1, 750)
    time_sixteen(track, 5, 250)
    time_one(track, 1, 150, camera=True)
    watch_memory(track)
