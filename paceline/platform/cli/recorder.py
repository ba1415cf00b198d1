"""Plays episodes into a dataset, and keeps the finished ones however the recording ends."""

import traceback
from collections.abc import Iterator

import gymnasium as gym

from paceline.actors.recorded import Controller, find_unusable, play
from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Episode
from paceline.core.seeding import derive_seed
from paceline.envs.spaces import Codec
from paceline.platform.datasets.writing import DatasetWriter
from paceline.platform.training.signals import StopRequest


def record_episodes(
    env: gym.Env,
    codec: Codec,
    control: Controller,
    writer: DatasetWriter,
    count: int,
    seed: int,
    stop: StopRequest,
) -> Iterator[Episode]:
    """Yields each episode once it is written."""
    for number in range(count):
        try:
            with stop.interrupting(grace=0):
                recording, episode = play(env, codec, control, derive_seed(seed, "record", number))
        except (UsageError, RunError):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise RunError(
                f"The environment raised {error!r} in episode {number + 1}, at {place.filename}, "
                f"line {place.lineno}."
            ) from error
        if name := find_unusable(recording, codec):
            raise RunError(
                f"Episode {number + 1} gave a NaN or an infinity in its {name}. Fix the environment."
            )
        writer.add(recording)
        yield episode
