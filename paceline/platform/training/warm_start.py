"""Starts a new run from the weights and statistics of another, as `run.init_from` asks."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from paceline.core.data import INHERITED, REWARD_UNIT, State
from paceline.core.errors import UsageError
from paceline.envs.space_files import rebuild_space
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.datasets.space_check import describe_mismatch
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.stored_settings import SHAPING, inherit_settings, stored_settings
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import open_for_reading

Arrays = dict[str, np.ndarray]
NOTES = (INHERITED, REWARD_UNIT)
NAMES_SHOWN = 8


class WarmStart(NamedTuple):
    """The state that a new run's learner starts from, and what the user is told of it."""

    state: State
    text: str


def warm_start(location: str, plan: Plan) -> WarmStart:
    """Takes each layer and each set of statistics that fits whole. Optimisers and counters start afresh."""
    # This imports torch, which a driver can otherwise do without.
    from paceline.learners.common.teams import learner_for

    name, theirs, settings, spaces = hide_secrets(location), *_read(location, plan)
    algo = plan.config.algo
    learner = learner_for(algo, plan.task, plan.config.seed, "cpu")
    ours = learner.shared_arrays()
    theirs = _renamed(theirs, list(plan.task.members))
    theirs = {key: theirs[origin] for key, origin in _origins(ours).items() if origin in theirs} | theirs
    unfit = {
        _part(key) for key, array in ours.items() if key not in theirs or theirs[key].shape != array.shape
    }
    taken = {key: theirs[key] for key in ours if _part(key) not in unfit}
    if not any(array.ndim > 1 for array in taken.values()):
        raise UsageError(
            f"No layer of run.init_from={name} fits this run. It has algo={settings['algo']['name']}, "
            f"algo.hidden={settings['algo']['hidden']} and env.id={settings['env']['id']}. "
            "Choose the same algorithm and network, or leave run.init_from out."
        )
    learner.load_shared(ours | taken)
    has_policy = not any("/model" in f"/{part}" for part in unfit)

    parts, statistics = {_part(key) for key in taken}, any("model.inputs." in key for key in taken)
    text = f"Starting from {name}. Took {len(parts)} of {len(parts) + len(unfit)} layers and statistics"
    text += ", the normaliser among them." if statistics else "."
    if unfit:
        text += f" These were missing or did not fit, and start afresh: {_listed(unfit)}."
    if unused := {_part(key) for key in theirs if "/model." in f"/{key}" and key not in ours} - unfit:
        text += f" These have no place here: {_listed(unused)}."
    if changed := [key for key in algo.structure if settings["algo"].get(key) != getattr(algo, key)]:
        text += f" That run had another {_listed({f'algo.{key}' for key in changed})}."
    if len(spaces) == 2 and (mismatch := describe_mismatch(spaces[1], plan.spaces[1], "action")):
        text += f" That run's actions mean something else: {mismatch}."
    return WarmStart({"learner": learner.state() | ({INHERITED: True} if has_policy else {})}, text)


def _read(location: str, plan: Plan) -> tuple[Arrays, dict[str, Any], list[Space]]:
    with open_for_reading(location) as folder:
        checkpoints = Checkpoints(folder, print)
        if (bundle := checkpoints.latest() or checkpoints.best()) is None:
            raise UsageError(
                f"run.init_from={hide_secrets(location)} holds no checkpoint. "
                "Give the folder of a run that has one."
            )
        state = bundle.read("state") if "state" in bundle.manifest["files"] else {}
        acting = ((key.rpartition("/"), array) for key, array in bundle.read("policy")["arrays"].items())
        policy = {
            f"{member}{slash}model.{key}": array
            for (member, slash, key), array in acting
            if key not in NOTES and "/" not in member  # A pool of opponents starts afresh.
        }
    settings = stored_settings(bundle)
    if settings["algo"]["name"] == plan.config.algo.name:
        inherit_settings(bundle, plan, SHAPING)
    learned = state["hub"]["arrays"] if "hub" in state else state.get("learner", {}).get("tensors", {})
    return learned | policy, settings, [rebuild_space(space) for space in bundle.manifest.get("spaces", [])]


def _origins(fresh: Arrays) -> dict[str, str]:
    """Returns the model's array that each array of a new learner was copied from, as a target network is.

    A run that holds only its policy lacks these copies.
    """
    drawn = {
        _part(key): (key.rpartition("/")[0], array.tobytes())
        for key, array in fresh.items()
        if array.ndim > 1 and array.size and np.ptp(array)
    }
    in_model = {mark: part for part, mark in drawn.items() if "/model." in f"/{part}"}
    origins = {part: in_model[mark] for part, mark in drawn.items() if mark in in_model}
    return {key: origins[part] + key.removeprefix(part) for key in fresh if (part := _part(key)) in origins}


def _renamed(arrays: Arrays, members: list[str]) -> Arrays:
    """Gives the arrays of a run's only policy to each of these members, or to a run that is no team."""
    if len({key.rpartition("/")[0] for key in arrays}) > 1:
        return arrays
    prefixes = [f"{member}/" for member in members] or [""]
    return {prefix + key.rpartition("/")[2]: array for prefix in prefixes for key, array in arrays.items()}


def _part(key: str) -> str:
    """Returns the layer, or the set of statistics, that an array belongs to."""
    owner, _, last = key.rpartition(".")
    return key if last.isdigit() or owner.rpartition("/")[2] in ("", "model") else owner


def _listed(names: set[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:NAMES_SHOWN]) + more
