"""Rewards for one control step. An agent's step earns the sum over its repeats.

Each reward takes the car's state, the metres gained along the track, whether the car took damage, and the
episode's age in seconds.
"""

import math
from collections.abc import Callable

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, KMH, Telemetry

_PER_METRE = 0.1  # A tenth of a second at racing speed earns about 0.5.


def progress(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    return _PER_METRE * gained


def gym_torcs(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    if hit or abs(state.track_pos) > 1:
        return -1.0
    return state.speed_x * KMH * math.cos(state.angle)


def centered(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    """Returns Wagh et al.'s `Vx cos θ - Vx sin θ - Vx trackPos`, with magnitudes in the last two terms.

    The signed form would reward driving along one edge.
    """
    along, across = state.speed_x * math.cos(state.angle), state.speed_x * math.sin(state.angle)
    return _PER_METRE * CONTROL_PERIOD * (along - abs(across) - abs(state.speed_x * state.track_pos))


def survival(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    """Returns Wagh et al.'s first reward, `Vx + time on track`, less a penalty for a collision."""
    return _PER_METRE * CONTROL_PERIOD * (state.speed_x + seconds) - hit


REWARDS: dict[str, Callable[[Telemetry, float, bool, float], float]] = {
    reward.__name__: reward for reward in (progress, gym_torcs, centered, survival)
}
