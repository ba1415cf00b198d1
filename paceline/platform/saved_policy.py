"""A stored run's plan and weights, ready to play without Ray."""

import importlib.machinery
import sys
from pathlib import Path
from typing import Any

from paceline.core.data import Weights
from paceline.core.errors import UsageError
from paceline.platform.config.overrides import merged, parse_overrides
from paceline.platform.config.resolve import make_plan
from paceline.platform.plan import Plan
from paceline.platform.storage.checkpoints import Checkpoints, check_compatible
from paceline.platform.storage.folder import open_for_reading


def load_policy(location: str, best: bool, overrides: list[str]) -> tuple[Plan, Weights]:
    """`overrides` change the run's `env` and `eval` settings, as `key=value`."""
    given = parse_overrides(overrides, ("env.", "eval."))
    with open_for_reading(location) as folder:
        checkpoints = Checkpoints(folder, lambda text: print(text, file=sys.stderr))
        bundle = checkpoints.best() if best else checkpoints.latest()
        if bundle is None:
            lacking = "evaluated checkpoint" if best else "checkpoint"
            raise UsageError(f"There is no {lacking} in {location}. Give the folder of a run that has one.")
        # At once, since a run that is still going prunes its checkpoints.
        settings, weights = bundle.manifest["config"], Weights(**bundle.read("policy"))
        if "id" not in given.get("env", {}):
            _refuse_code_from(folder, settings["env"]["id"])
        plan = make_plan(_with_overrides(settings, given))
        check_compatible(bundle, plan, "Leave out the overrides that change them.")
        return plan, weights


def _with_overrides(settings: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    kwargs = given.get("env", {}).get("kwargs", {})
    # As eval_kwargs too, or the run's own would win.
    return merged(merged(settings, {"env": {"eval_kwargs": kwargs}}), given)


def _refuse_code_from(folder: Path, env_id: str) -> None:
    """A run may name a module that the user has, but not bring one along."""
    module = env_id.rpartition(":")[0]
    parts, folder = module.split("."), folder.resolve()
    inside = any(
        Path(root, *parts).resolve().is_relative_to(folder) and _has(root, parts[0]) for root in sys.path
    )
    if module and inside:
        raise UsageError(
            f"The run names the module '{module}', which lies inside the run's own folder. "
            f"If you trust it, say so by passing env.id={env_id}."
        )


def _has(root: str, package: str) -> bool:
    return importlib.machinery.PathFinder.find_spec(package, [root or "."]) is not None
