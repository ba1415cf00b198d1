"""Finds wrappers that scale observations or rewards by running statistics, as `NormalizeObservation` does.

Such statistics belong to one copy of the environment. They are neither shared nor saved, so evaluations and
a deployed policy would see other inputs than training did, and returns would have no fixed unit.
"""

from collections.abc import Mapping

from paceline.envs.layers import attributes_of, layers_of
from paceline.envs.rehearsal import rescales_by_history

# A library's wrapper is known by the class of its statistics, as its own name may be a fixed scaling's too.
STATISTICS_CLASSES = frozenset({"RunningMeanStd", "RunningMeanVar", "MeanStdFilter", "ZFilter"})
# Gymnasium, Stable-Baselines3 and Tianshou freeze their statistics by setting one of these to false.
SWITCHES = ("_update_running_mean", "training", "update_obs_rms")


def find_normalizer(env: object) -> str | None:
    """Returns the class name of a layer of the environment whose statistics change as it runs, if any."""
    for layer in layers_of(env):
        own = attributes_of(layer)
        if any(map(_holds_statistics, own.values())) and all(own.get(name) is not False for name in SWITCHES):
            return type(layer).__name__
    return next((type(layer).__name__ for layer in layers_of(env) if rescales_by_history(layer)), None)


def _holds_statistics(value: object) -> bool:
    """A wrapper may keep one set of statistics for each key of an observation, or for each agent."""
    if isinstance(value, dict | list | tuple):
        value = next(iter(value.values() if isinstance(value, Mapping) else value), None)
    return any(kind.__name__ in STATISTICS_CLASSES for kind in type(value).__mro__)
