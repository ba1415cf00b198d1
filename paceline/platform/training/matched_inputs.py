"""Lays another run's arrays out for this run's observation, whose parts are matched by name."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from paceline.core.algorithm import Algorithm
from paceline.core.task import CRITIC_VECTOR, JOINT, VECTOR, VECTORS, Field, Part, Task, is_image
from paceline.learners.common.builtin_config import BuiltInConfig
from paceline.learners.common.encoders import convolutions_for
from paceline.platform.storage.migrations import with_parts

Arrays = dict[str, np.ndarray]
Labels = list[Hashable]
"""Says for each column which number of the observation it holds."""
WHOLE = "observation"  # This is the name of an observation that has no parts.
HISTORY = ("count", "steady", "low", "high")
STATISTICS = {VECTOR: ".inputs.", CRITIC_VECTOR: ".inputs.critic."}
"""What stands before the name of each statistic of a vector, in its key."""


def stored_task(described: dict[str, Any]) -> Task:
    """Returns what a manifest's task says of the observation."""
    fields = {name: Field(tuple(f["shape"]), f["dtype"]) for name, f in described["fields"].items()}
    parts = {
        name: Part(part["field"], tuple(part["shape"]), part["start"])
        for name, part in with_parts(described, {})["parts"].items()
    }
    return Task(fields, described["actions"], described["discrete"], described["frame_stack"], parts=parts)


def matched_inputs(theirs: Arrays, old: Task, fresh: Arrays, task: Task, algo: Algorithm) -> Arrays:
    """Returns one policy's arrays for `task`, given those for the `old` one and a `fresh` learner's.

    Weights for an input that is new, or that never varied, are 0, so it has no effect until it is trained.
    An array that cannot be matched is left out.
    """
    is_plain = any(own.parts.keys() <= {WHOLE} for own in (old, task))
    if is_plain and _shapes(old) == _shapes(task):
        old = replace(old, parts=task.parts)  # One plain array can be matched only by place.
    theirs = _with_our_image_names(theirs, old, task)
    was, now = ({field: _labels(own, [field], algo) for field in STATISTICS} for own in (old, task))
    theirs, unused = _forget_steady_inputs(theirs, fresh)
    steady = {
        label
        for field, infix in STATISTICS.items()
        for label, is_steady in zip(was[field], unused.get(f"model{infix}", ()), strict=False)
        if is_steady
    }
    moved = was != now or _image_names(old) != _image_names(task)
    if not (moved or steady):
        return theirs
    usual, privileged = (_input_axes(fresh, task, algo, field) for field in STATISTICS)
    result = {key: array for key, array in theirs.items() if key not in usual | privileged}
    for key, axis in (usual | privileged).items():
        matched, array = None, theirs.get(key)
        if ".inputs." in key:
            matched = _statistic(theirs, key, was, now[VECTOR if key in usual else CRITIC_VECTOR], fresh[key])
        elif not isinstance(algo, BuiltInConfig):  # A user's layers may join their inputs in any order.
            matched = None if moved else array
        elif array is not None:
            before, after = (
                _labels(own, own.seen_by(policy=key not in privileged), algo) for own in (old, task)
            )
            if key not in usual:  # This critic takes the policy's features, and then its own vector.
                others = sum(task.stacked_shape(f)[0] for f in (CRITIC_VECTOR, JOINT) if f in task.fields)
                features: Labels = list(range(fresh[key].shape[axis] - others))
                before, after = features + was[CRITIC_VECTOR], features + now[CRITIC_VECTOR]
            trained = [None if label in steady else label for label in before]
            # An input's gain keeps its first value, as it and the weights could never leave 0 together.
            base = np.zeros_like(fresh[key]) if np.ptp(fresh[key]) else fresh[key]
            matched = _moved(array, trained, after, base, axis, before)
        result |= {} if matched is None else {key: matched}
    return result


def _statistic(
    theirs: Arrays, key: str, was: dict[str, Labels], now: Labels, base: np.ndarray
) -> np.ndarray | None:
    """Returns one statistic of a vector, whose parts may come from the policy's vector or the critics'."""
    owner, name = key.partition(".inputs.")[0], key.rpartition(".")[2]
    found = {
        field: theirs[own] for field, infix in STATISTICS.items() if (own := owner + infix + name) in theirs
    }
    labels = [label for field in found for label in was[field]]
    return _moved(np.concatenate(list(found.values())), labels, now, base, 0) if found else None


def _moved(
    array: np.ndarray, was: Labels, now: Labels, base: np.ndarray, axis: int, present: Labels | None = None
) -> np.ndarray | None:
    """Returns `base` with the array's columns in their new places. Further ones, as for actions, follow."""
    source, result = np.moveaxis(array, axis, 0), np.moveaxis(base.copy(), axis, 0)
    fits = source.shape[1:] == result.shape[1:] and len(source) - len(was) == len(result) - len(now)
    if not fits or set(present or was).isdisjoint(now):
        return None
    places = {label: column for column, label in enumerate(was)}
    kept = [column for column, label in enumerate(now) if label in places]
    result[kept], result[len(now) :] = source[[places[now[column]] for column in kept]], source[len(was) :]
    return np.ascontiguousarray(np.moveaxis(result, 0, axis))


def _input_axes(fresh: Arrays, task: Task, algo: Algorithm, vector: str) -> dict[str, int]:
    """Returns the axis of each array that grows with a vector, by building a learner for a longer one."""
    field = task.fields.get(vector, Field((0,), "float32"))
    longer = replace(task, fields=task.fields | {vector: replace(field, shape=(field.shape[0] + 1,))})
    grown = algo.make_learner(longer, 0, "cpu").shared_arrays()
    return {
        key: int(np.flatnonzero(np.not_equal(array.shape, grown[key].shape))[0])
        for key, array in fresh.items()
        if array.shape != grown[key].shape
    }


def _forget_steady_inputs(theirs: Arrays, fresh: Arrays) -> tuple[Arrays, Arrays]:
    """Forgets the value of each input that never varied, so that another constant is no variation either.

    It also returns the mask of those, by the prefix of their statistics.
    """
    theirs, masks = dict(theirs), {}
    for prefix in [key.removesuffix("steady") for key in theirs if key.endswith(".steady") and key in fresh]:
        count, steady, mean, scale, floor = (
            theirs[prefix + name] for name in ("count", "steady", "mean", "scale", "floor")
        )
        # A code that was always 1 has served as a bias, and is kept.
        unused = (count > 0) & (steady >= count) & ((scale == 0) | (floor == mean))
        for key in (prefix + name for name in HISTORY):
            theirs[key] = np.where(unused, fresh[key].flat[0], theirs[key]).astype(theirs[key].dtype)
        masks[prefix] = unused
    return theirs, masks


def _shapes(task: Task) -> dict[str, tuple[int, ...]]:
    return {name: field.shape for name, field in task.fields.items() if name in (VECTOR, *task.images)}


def _labels(task: Task, fields: list[str], algo: Algorithm) -> Labels:
    """Labels the features that an encoder makes of these fields."""
    return [
        label
        for f in fields
        for label in (_image_labels(task, f, algo) if is_image(f) else _vector_labels(task, f))
    ]


def _vector_labels(task: Task, field: str) -> Labels:
    frame = [
        (name, part.shape, i)
        for name, part in task.parts.items()
        for i in range(math.prod(part.shape) * (part.field == field))
    ]
    return [(age, *label) for age in reversed(range(task.frame_stack)) for label in frame]


def _image_names(task: Task) -> dict[str, str]:
    return {name: part.field for name, part in task.parts.items() if part.field not in VECTORS}


def _image_labels(task: Task, field: str, algo: Algorithm) -> Labels:
    names, shape = (
        [name for name, own in _image_names(task).items() if own == field],
        task.stacked_shape(field),
    )
    return (
        []
        if algo.encoder
        else [(n, shape, i) for n in names for i in range(convolutions_for(algo, shape)[1])]
    )


def _with_our_image_names(theirs: Arrays, old: Task, task: Task) -> Arrays:
    """Images are numbered in their order, so one that has gone changes the numbers of those after it."""
    ours = _image_names(task)
    names = {field: ours.get(name, f"[{name}]") for name, field in _image_names(old).items()}
    return {".".join(names.get(word, word) for word in key.split(".")): a for key, a in theirs.items()}
