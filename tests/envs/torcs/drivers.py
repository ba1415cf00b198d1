"""Scripted drivers for the default sensors."""

import numpy as np

ANGLE, TRACK_POS, SPEED_X, AHEAD = 0, 1, 2, 7 + 9


def follow_road(observation, top_kmh=110):
    """Returns a "pedal" action that keeps to the middle, and slows as the road ahead gets short."""
    kmh = observation[SPEED_X] * 200
    target = min(top_kmh, 25 + 1.3 * observation[AHEAD] * 200)
    steer = (3 * observation[ANGLE] - 0.5 * observation[TRACK_POS]) * max(1, kmh / 70)
    return np.clip([steer, (target - kmh) / 20], [-1, -0.5], [1, 0.6]).astype(np.float32)


def play(env, policy=follow_road, steps=100_000, seed=0):
    """Returns the result of every step, up to the end of the episode."""
    observation, _ = env.reset(seed=seed)
    results = []
    for _ in range(steps):
        results.append(env.step(policy(observation)))
        observation, _, terminated, truncated, _ = results[-1]
        if terminated or truncated:
            break
    return results
