"""Turns what earlier releases stored into today's settings and state. Nothing else knows of releases.

Format 2 added compressed frames, sequences and `algo.revision`, whose value 1 stood for format 1's rules.
Format 3 names each such rule in a setting or keeps it in the statistics, and knows which inputs have varied.
"""

import copy
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from paceline.core.data import State
from paceline.core.nesting import dotted, merged
from paceline.core.settings import AUTO
from paceline.envs.pools import is_atari

FORMAT = 3

_REPLAY = {"normalize_rewards": False, "cloning_weight": None}
_FIRST_RULES: dict[str, dict[str, Any]] = {
    "rainbow": {**_REPLAY, "noisy_epsilon": 0.0},
    "td3": _REPLAY,
    "td7": _REPLAY,
    "sac": {**_REPLAY, "initial_temperature": 1.0},
    "a3c": {"normalize_rewards": False, "central_critic": False},
    "ppo": {"normalize_rewards": False, "central_critic": False},
}
"""The settings that format 1 lacked, with the values that say what it did."""
_LACKED = {"replay": {"growth": 1.0}, "eval": {"stochastic": False, "best_by": "return"}}
_STATISTICS = re.compile(r"((?:.*[./])?inputs\.(?:joint\.|previous\.|images\.\w+\.)?)variance")
_SATURATED, _UNBOUNDED, _FIRST_FLOOR = 1e15, 1e30, 1e-8


def upgraded_manifest(manifest: dict[str, Any], read: Callable[[str], State]) -> dict[str, Any]:
    """Returns a bundle's manifest as today's code would have written it, apart from its `format`.

    `read` returns one of the bundle's files.
    """
    manifest = manifest if manifest["format"] == FORMAT else _in_third_format(manifest, read)
    if "config" not in manifest:
        return manifest
    return manifest | {
        "config": _with_later_settings(manifest["config"]),
        "task": _with_later_keys(manifest["task"]),
    }


def _with_later_keys(task: dict[str, Any]) -> dict[str, Any]:
    """Adds the keys that a task and its members have gained: without them, bounded actions and no sets."""
    gained: dict[str, Any] = {"unbounded": False, "tables": {}, "picks": None}
    members = {name: _with_later_keys(own) for name, own in task.get("members", {}).items()}
    return gained | task | ({"members": members} if members else {})


def _with_later_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Adds the settings that format 3 has gained, with the values that say what runs without them did."""
    on_policy = {"share_encoder": True} if settings["algo"].get("name") in ("a3c", "ppo") else {}
    return {
        **settings,
        "algo": {"critic_only": [], "self_play": False, "limits": {}, **on_policy, **settings["algo"]},
    }


def _in_third_format(manifest: dict[str, Any], read: Callable[[str], State]) -> dict[str, Any]:
    if "config" not in manifest:  # It holds replay, or the weights of a hub's worker.
        return {"note": {}, **manifest} if "unsent" in manifest else manifest
    # Which values were automatic was not stored. Those of format 1's rules were chosen differently.
    given = sorted(dotted(manifest["config"])) if manifest["config"]["algo"].get("revision") == 2 else []
    manifest = {"spaces": [], **copy.deepcopy(manifest)}  # The first runs stored none.
    tasks = [manifest["task"], *manifest["task"].get("members", {}).values()]
    config = manifest["config"] = _upgraded_settings(merged(_LACKED, manifest["config"]), tasks[0]["fields"])
    for task in tasks:
        task.pop("revision", None)
        task["raw_images"] = not config["algo"]["normalize_images"]
    if spaces := manifest["spaces"]:
        agents = [part for _, part in spaces[0]["parts"]] if "agents" in manifest else [spaces[0]]
        config["env"]["leave_out"] = sorted({name for space in agents for name in _unused(space, ())})
    if config["eval"]["best_by"].lstrip("-") == "cost":  # It meant the last step's, and not the sum.
        config["env"]["totals"] = []
    if "eval_return" in manifest:
        manifest = {"measure": manifest["eval_return"], "step": read("policy")["env_steps"], **manifest}
    evaluated, target = manifest.get("progress", {}).get("eval_return"), config["run"].get("target_return")
    if evaluated is not None and target is not None and evaluated >= target:
        manifest["progress"]["confirmed_return"] = evaluated
    return {**manifest, "given": given}


def with_parts(task: dict[str, Any], assumed: dict[str, Any]) -> dict[str, Any]:
    """Returns a stored task with the parts of its observation, which format 1 did not always name."""
    return {"parts": assumed, **task}


def lacked_by_replay(manifest: dict[str, Any], as_trained: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries to add to a saved replay. Format 1's returns are those of its run's settings."""
    return {} if "recipe" in manifest else {"recipe": as_trained}


def judging_code(best: dict[str, Any], present: str | None) -> str | None:
    """Returns the code that judged a best policy. Formats 1 and 2 did not say, so it counts as unchanged."""
    return best.get("code", present)


def lacks_measure(summary: dict[str, Any]) -> bool:
    """Returns whether a finished run has to be resumed to get its score, as in formats 1 and 2."""
    return "eval_measure" not in summary


def upgraded_worker(row: dict[str, Any]) -> dict[str, Any]:
    """Returns a worker's row in a hub's status.json with the entries that formats 1 and 2 lacked."""
    return dict.fromkeys(("absence", "reason", "identity")) | row


def remembered_assignment(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the assignment that a hub's worker keeps in its task.json, with today's settings."""
    if "format" not in stored:
        stored = {"settings": _upgraded_settings(stored["settings"], None), "spaces": [], "task": {}}
    return stored | {
        "settings": _with_later_settings(stored["settings"]),
        "task": _with_later_keys(stored["task"]),
    }


def upgraded_config_file(values: dict[str, Any]) -> dict[str, Any]:
    """Lets the config.yaml of a stored run be given again, by dropping its `algo.revision`.

    A new run then has today's rules, and a resumed one takes its own from its checkpoint.
    """
    algo = values.get("algo")
    if not isinstance(algo, dict) or "revision" not in algo:
        return values
    if algo["revision"] != 2 and algo.get("normalize_rewards") == AUTO:
        return values  # No stored run leaves that open, so the key was typed, and is refused as unknown.
    return {**values, "algo": {name: value for name, value in algo.items() if name != "revision"}}


def upgraded_metrics(path: Path) -> Iterator[bytes]:
    """Yields the lines of a run's metrics.jsonl, if it has one. Format 1's rows may lack their `seconds`."""
    began = None
    with suppress(OSError), path.open("rb") as lines:
        for line in lines:
            if b'"seconds"' not in line:
                with suppress(ValueError, KeyError, TypeError):  # A damaged line is passed on as it is.
                    row = json.loads(line)
                    began = began or row["time"]
                    line = json.dumps(row | {"seconds": row["time"] - began}).encode()
            yield line


def _upgraded_settings(settings: dict[str, Any], fields: dict[str, Any] | None) -> dict[str, Any]:
    """`fields` are those of the run's task, or None if they were not stored."""
    algo = dict(settings["algo"])
    is_first = algo.pop("revision", 1) == 1
    if is_first and (rules := _FIRST_RULES.get(algo.get("name", "rainbow"))):
        algo = {"activation": None, **rules, **algo}
    kinds = {(name.rpartition("/")[2].rstrip("0123456789"), f["dtype"]) for name, f in (fields or {}).items()}
    normalizes = algo.get("normalize_observations", False)
    algo["precise_observations"] = False
    if fields is not None:  # Otherwise both are inherited from the checkpoint.
        algo["normalize_images"] = not (is_first and normalizes and ("image", "float32") in kinds)
        algo["mask_actions"] = ("mask", "uint8") in kinds
    if algo.get("name") in ("a3c", "ppo"):
        algo["bounded_critic"] = not (is_first and normalizes and algo["normalize_rewards"])
    env = {**settings.get("env", {}), "allow_running_statistics": True}
    if is_atari(env.get("id", "")):  # These were EnvPool's own defaults.
        first = {"stack_num": 4, "repeat_action_probability": 0.0, "use_fire_reset": True}
        env["kwargs"] = first | env.get("kwargs", {})
    return {**settings, "algo": algo, "env": env}


def _unused(space: dict[str, Any], path: tuple[object, ...]) -> Iterator[str]:
    """Yields the names of the parts of a stored space that its run left out without being asked to."""
    if space["kind"] == "Unused":
        yield ".".join(map(str, path))
    for key, part in space["parts"] if space["kind"] == "Dict" else enumerate(space.get("parts", ())):
        yield from _unused(part, (*path, key))


def upgraded_state(state: State, stored_format: int) -> State:
    """Returns one file of a bundle with today's statistics, wherever in it a model's arrays lie."""
    if stored_format == FORMAT:
        return state
    upgraded = {
        key: upgraded_state(value, stored_format) if isinstance(value, dict) else value
        for key, value in state.items()
    }
    if "next_frame" in state:  # It is a shard's, which in format 1 released no frames early.
        upgraded.setdefault("released", 0)
    if {"sender", "writer"} <= state.keys():  # It is an actor's, which was saved only between rollouts.
        upgraded.setdefault("rows", {})
    if {"held", "next_id"} <= state.keys():  # It is hindsight's, which had learned nothing from real steps.
        habits = {"numbers": np.array([0, -np.inf]), "believes_flag": True, "endings": np.zeros(0)}
        upgraded.setdefault("habits", habits)
    for prefix in [found[1] for key in state if (found := _STATISTICS.fullmatch(key))]:
        old = [state.get(prefix + name) for name in ("count", "mean", "variance", "floor")]
        upgraded |= {prefix + name: array for name, array in _statistics(*old).items()}
    return upgraded


def _statistics(count: Any, mean: Any, variance: Any, floor: Any) -> dict[str, np.ndarray]:
    """Returns statistics that standardise all that training saw as before. Format 1 had a fixed `floor`."""
    seen = np.broadcast_to(count > 0, mean.shape)
    steady = seen & (np.sqrt(variance) <= 1e-8 * np.abs(mean))
    scale = 1 / np.sqrt(variance + (np.float32(_FIRST_FLOOR) if floor is None else floor))
    reach = np.where(seen, _SATURATED, -_UNBOUNDED)  # The extremes were not kept, so they may be anything.
    floats = {
        "mean": np.where(seen, mean, 0),
        "variance": variance + _FIRST_FLOOR * ~steady if floor is None else variance,
        "low": np.where(steady, mean, -reach),
        "high": np.where(steady, mean, reach),
        "scale": np.where(steady, 1, scale * (seen | (mean != np.float32(_SATURATED)))),
        "floor": np.where(steady, mean, -_UNBOUNDED),
        "ceiling": np.where(steady, mean, _UNBOUNDED),
    }
    counts = {"count": np.full(mean.shape, count, np.float64), "steady": np.where(steady, count, 0.0)}
    return {name: array.astype(np.float32) for name, array in floats.items()} | counts
