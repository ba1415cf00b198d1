"""Starts a new run from the weights and statistics of another, as `run.init_from` asks."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from paceline.core.data import INHERITED, REWARD_UNIT, State
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, under
from paceline.core.pool import without_pool
from paceline.core.task import Task
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.datasets.space_check import describe_mismatch
from paceline.platform.planning.chosen_policy import chosen_bundle
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import SHAPING, Stored, stored_settings
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import open_for_reading
from paceline.platform.storage.progress import Progress

Arrays = dict[str, np.ndarray]
UNIT = "rewards.unit"
NAMES_SHOWN = 8


class WarmStart(NamedTuple):
    """The state that a new run's learner starts from, and what the user is told of it."""

    plan: Plan
    """The run's plan, with the other run's shape of networks and order of keys."""
    state: State
    text: str


class _Source(NamedTuple):
    """What was read of the other run. The arrays are named as a learner shares them."""

    bundle: Bundle
    policy: Arrays
    learned: Arrays
    """The latest state of its learner, which is empty if the run holds only a policy."""
    which: str
    """Says which weights the policy is, with their step."""
    latest_step: int | None


def warm_start(location: str, plan: Plan) -> WarmStart:
    """Takes each layer and each set of statistics that fits whole. Optimisers and counters start afresh."""
    # This imports torch, which a driver can otherwise do without.
    from paceline.learners.common.teams import learner_for

    name, source = hide_secrets(location), _read(location, plan.config.run.init_latest)
    stored, before = Stored.starting_from(source.bundle), dotted(plan.settings())
    plan = resolve(plan.values, stored)
    settings, spaces, algo = stored_settings(source.bundle), stored.spaces, plan.config.algo
    after = dotted(plan.settings())  # With `algo=auto`, these may be another algorithm's keys.
    shaped = [f"{key}={now}" for key, now in after.items() if key in SHAPING and now != before.get(key, now)]
    learner = learner_for(algo, plan.task, plan.config.seed, "cpu")
    ours, members = learner.shared_arrays(), list(plan.task.members)
    policy, learned = (_renamed(arrays, members) for arrays in (source.policy, source.learned))
    copies = {key: policy[origin] for key, origin in _origins(ours).items() if origin in policy}
    # Target networks belong to the latest policy. Any other has copies of itself, as a new learner has.
    is_latest = all(np.array_equal(learned.get(key, ()), array) for key, array in policy.items())
    with_policy = copies | learned | policy if is_latest else _with_units(learned, policy) | copies | policy
    theirs, changes = _matched(with_policy, source.bundle, ours, plan)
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
    text = f"Starting from {name}, with {source.which}."
    if not is_latest and any(array.ndim > 1 and key not in copies | policy for key, array in taken.items()):
        text += f" Its critics are the latest, of step {source.latest_step:,}."
    text += f" Took {len(parts)} of {len(parts) + len(unfit)} layers and statistics"
    text += ", the normaliser among them." if statistics else "."
    text += f" To fit them, this run has {', '.join(shaped)}." if shaped else ""
    text += changes
    if unfit:
        text += f" These were missing or did not fit, and start afresh: {_listed(unfit)}."
    if unused := {_part(key) for key in theirs if "/model." in f"/{key}" and key not in ours} - unfit:
        text += f" These have no place here: {_listed(unused)}."
    structure = [key for key in algo.structure if key != "precise_observations" and key in settings["algo"]]
    if changed := [key for key in structure if settings["algo"][key] != getattr(algo, key)]:
        text += f" That run had another {_listed({f'algo.{key}' for key in changed})}."
    if len(spaces) == 2 and (mismatch := describe_mismatch(spaces[1], plan.spaces[1], "action")):
        text += f" That run's actions mean something else: {mismatch}."
    return WarmStart(plan, {"learner": learner.state() | ({INHERITED: True} if has_policy else {})}, text)


def _read(location: str, wants_latest: bool) -> _Source:
    with open_for_reading(location) as folder:
        checkpoints = Checkpoints(folder, print)
        bundle = checkpoints.latest() if wants_latest else chosen_bundle(checkpoints)
        if bundle is None:
            remedy = (
                "Leave out run.init_latest" if checkpoints.best() else "Give the folder of a run that has one"
            )
            lacking = "latest checkpoint" if wants_latest else "checkpoint"
            raise UsageError(f"run.init_from={hide_secrets(location)} holds no {lacking}. {remedy}.")
        weights, is_best = bundle.read("policy"), "state" not in bundle.manifest["files"]
        latest = None if is_best else bundle
        with suppress(UsageError):  # A damaged state costs only the critics.
            latest = latest or checkpoints.latest()
        state = latest.read("state") if latest else {}
    policy = {}
    for key, array in without_pool(weights["arrays"]).items():  # A pool of opponents starts afresh.
        member, slash, name = key.rpartition("/")
        if name != INHERITED:
            policy[member + slash + (UNIT if name == REWARD_UNIT else f"model.{name}")] = array
    learned = state["hub"]["arrays"] if "hub" in state else state.get("learner", {}).get("tensors", {})
    latest_step = Progress(**latest.manifest["progress"]).step if latest else None
    step = weights["env_steps"] if is_best else latest_step
    which = f"its {'best policy' if is_best else 'latest weights'}, of step {step:,}"
    return _Source(bundle, policy, learned, which, latest_step)


def _with_units(learned: Arrays, policy: Arrays) -> Arrays:
    """Marks a unit of rewards that came with a policy as fitted, so that its critic's values are kept."""
    units = {key: array for key, array in policy.items() if key.rpartition("/")[2] == UNIT}
    return learned | {key.removesuffix("unit") + "largest_unit": array for key, array in units.items()}


def _matched(theirs: Arrays, bundle: Bundle, ours: Arrays, plan: Plan) -> tuple[Arrays, str]:
    """Returns their arrays laid out for our observations, and sentences on the parts that differ."""
    from paceline.platform.training.matched_inputs import matched_inputs, stored_task

    stored = bundle.manifest["task"]
    others = stored.get("members") or {"": stored}
    tasks: dict[str, Task] = plan.task.members or {"": plan.task}
    matched, new, gone = dict[str, np.ndarray](), set[str](), set[str]()
    for member, task in tasks.items():
        old = stored_task(others.get(member) or next(iter(others.values())))
        own, fresh = (under(member, arrays) if member else arrays for arrays in (theirs, ours))
        own = matched_inputs(own, old, fresh, task, plan.config.algo)
        matched |= {f"{member}/{key}" if member else key: array for key, array in own.items()}
        if old.parts.keys() & task.parts.keys():
            new, gone = (
                new | task.parts.keys() - old.parts.keys(),
                gone | old.parts.keys() - task.parts.keys(),
            )
    text = f" These parts of the observation are new: {_listed(new)}." if new else ""
    return matched, text + (f" That run also observed {_listed(gone)}." if gone else "")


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
