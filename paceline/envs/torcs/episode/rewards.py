"""Rewards for one control step. An agent's step earns the sum over its repeats.

Each reward takes the car's state, the metres gained along the track, whether the car took damage, and the
episode's age in seconds.
"""

import math
from collections.abc import Callable

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, KMH, Telemetry

_PER_METRE = 0.1  # A tenth of a second at racing speed earns about 0.5.
_SAFE_WIDTH = 0.8  # Beyond this `track_pos`, a driver has too little room for a mistake on an unknown road.
_AT_EDGE, _OFF_TRACK, _DAMAGE, _CONTACT = 0.25, 15.0, 3.0, 0.5
_PASSING = 1.5  # With less, a car learns to follow at a safe distance.
# Crashes are too rare to learn from quickly, so what leads to them costs too. Sliding is in m/s sideways.
_CROWDING, _SLIDING, _SAFE_SLIDE = 0.08, 0.03, 3.0
_TOO_FAST, _OFF_LINE = 0.025, 0.008  # These are for each m/s and each metre.
_ON_THE_VERGE = 2.0  # The cost of the edge stops growing at this multiple.
_EDGE_SECONDS, _LEAVING = 0.4, 0.4  # Heading to be off the road this soon costs up to this much.
# The floor hits the road at about 7 m/s above the top speed, and a pass can pay more than `racing` charges.
_SPARE_SPEED, _FAR_TOO_FAST, _MORE_DAMAGE = 1.5, 0.1, 7.0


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


def racing(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    """Returns progress and passing, less penalties for damage, contact, the edge and risky driving.

    All terms but those for risk follow GT Sophy's (Wurman et al. 2022), and the weights are ours.
    """
    near_edge = max(0.0, abs(state.track_pos) - _SAFE_WIDTH) / (1 - _SAFE_WIDTH)
    return _race(state, gained, hit, _OFF_TRACK if near_edge > 1 else _AT_EDGE * near_edge)


def recovering(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    """Returns `racing` for a car that may run off the road, so coming back costs less than giving up."""
    drift = state.speed_y - state.speed_x * state.angle
    foreseen = state.track_pos + drift * _EDGE_SECONDS / state.half_width
    near_edge = min(max(0.0, abs(state.track_pos) - _SAFE_WIDTH) / (1 - _SAFE_WIDTH), _ON_THE_VERGE)
    return _race(state, gained, hit, _AT_EDGE * near_edge + min(max(abs(foreseen) - 0.95, 0.0), _LEAVING))


def sparing(state: Telemetry, gained: float, hit: bool, seconds: float) -> float:
    """Returns `recovering` for a car that is paid to hurry, with higher costs of damage and of speeding."""
    speeding = max(0.0, state.overspeed - _SPARE_SPEED)
    return recovering(state, gained, hit, seconds) - _FAR_TOO_FAST * speeding - _MORE_DAMAGE * hit


def _race(state: Telemetry, gained: float, hit: bool, penalty: float) -> float:
    penalty += _DAMAGE * hit + _CONTACT * state.touching
    penalty += _CROWDING * state.crowding + _SLIDING * max(0.0, abs(state.speed_y) - _SAFE_SLIDE)
    penalty += _TOO_FAST * max(0.0, state.overspeed) + _OFF_LINE * state.off_line
    return _PER_METRE * (gained + _PASSING * state.metres_passed) - penalty


REWARDS: dict[str, Callable[[Telemetry, float, bool, float], float]] = {
    reward.__name__: reward
    for reward in (progress, gym_torcs, centered, survival, racing, recovering, sparing)
}
ENDING_COSTS = {"recovering": 50.0, "sparing": 50.0}
"""What a terminal ending costs under a reward. Without this, a crash would be a way out of the penalties."""
