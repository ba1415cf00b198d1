"""Loads a run's dataset in the form that its learner draws from."""

import sys

import numpy as np

from paceline.actors.recorded import as_rollout
from paceline.core.data import Transitions, concatenate
from paceline.core.errors import UsageError
from paceline.core.task import MASK
from paceline.envs.spaces import Codec
from paceline.platform.data_paths.base import DataPath
from paceline.platform.datasets.reading import Dataset
from paceline.platform.planning.memory import ASSUMED_COMPRESSION, gigabytes, machine_memory

COPIES = 3  # These are the driver's, the one in the object store, and the one made while loading.
ROW_BYTES = 64


def load_transitions(dataset: Dataset, path: DataPath, codec: Codec, clip_rewards: bool) -> Transitions:
    task, writer = path.task, path.dataset_writer()
    shrinking = {name: ASSUMED_COMPRESSION if name in path.compressed_fields else 1 for name in task.fields}
    step_bytes = ROW_BYTES + sum(field.nbytes / shrinking[name] for name, field in task.fields.items())
    if (needed := COPIES * dataset.steps * step_bytes) > (available := machine_memory()):
        raise UsageError(
            f"The {dataset.steps:,} steps of data.path need about {gigabytes(needed)}, and this machine has "
            f"{gigabytes(available)}. Use fewer episodes."
        )
    parts = []
    for number, recording in dataset.read(codec):
        rollout = as_rollout(recording, codec, task)
        if MASK in rollout.observation:
            allowed = rollout.observation[MASK][:, 0, -task.actions :]
            if not allowed[np.arange(len(allowed)), rollout.action.ravel()].all():
                raise UsageError(
                    f"Episode {number} of data.path takes an action that its action_mask forbids. "
                    "Record it with a controller that keeps to the mask, or set algo.mask_actions=false."
                )
        written = writer.write(
            rollout._replace(reward=np.clip(rollout.reward, -1, 1)) if clip_rewards else rollout
        )
        assert isinstance(written, Transitions)
        parts.append(written)
    if dataset.steps_after_ends:
        print(
            f"Warning: {dataset.steps_after_ends:,} of the {dataset.steps:,} steps of data.path follow a "
            "termination or a truncation within their episode, and are left out.",
            file=sys.stderr,
        )
    return concatenate(parts)
