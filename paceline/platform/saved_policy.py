"""A stored run's plan and weights, ready to play without Ray."""

import importlib.machinery
import sys
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from paceline.core.data import Weights
from paceline.core.errors import UsageError
from paceline.platform.config.composition import hydra_errors_as_usage
from paceline.platform.config.resolve import make_plan
from paceline.platform.config.secrets import HIDDEN
from paceline.platform.config.validation import dotted
from paceline.platform.plan import Plan
from paceline.platform.storage.checkpoints import Checkpoints, check_compatible
from paceline.platform.storage.folder import open_for_reading


def load_policy(location: str, best: bool, overrides: list[str]) -> tuple[Plan, Weights]:
    """`overrides` change the run's `env` and `eval` settings, as `key=value`."""
    with open_for_reading(location) as folder:
        checkpoints = Checkpoints(folder, lambda text: print(text, file=sys.stderr))
        bundle = checkpoints.best() if best else checkpoints.latest()
        if bundle is None:
            lacking = "evaluated checkpoint" if best else "checkpoint"
            raise UsageError(f"There is no {lacking} in {location}. Give the folder of a run that has one.")
        settings = bundle.manifest["config"]
        if not any(override.lstrip("+").startswith("env.id=") for override in overrides):
            _refuse_code_from(folder, settings["env"]["id"])
        _apply(settings, overrides)
        plan = make_plan(settings)
        check_compatible(bundle, plan, "Leave out the overrides that change them.")
        return plan, Weights(**bundle.read("policy"))


def _apply(settings: dict[str, Any], overrides: list[str]) -> None:
    """The saved values never pass through OmegaConf, which would resolve any `${...}` in them."""
    for override in (override.lstrip("+") for override in overrides):
        key, equals, _ = override.partition("=")
        if not equals or not key.startswith(("env.", "eval.")):
            raise UsageError(f"'{override}' cannot be changed here. Give env.KEY=VALUE or eval.KEY=VALUE.")
        with hydra_errors_as_usage():
            given: Any = OmegaConf.to_container(OmegaConf.from_dotlist([override]), resolve=True)
        if isinstance(kwargs := given.get("env", {}).get("kwargs"), dict):
            given["env"]["eval_kwargs"] = kwargs  # else the run's own eval_kwargs would win
        _merge(settings, given)
    for key, value in dotted(settings["env"], "env.").items():
        if isinstance(value, str) and HIDDEN in value:
            raise UsageError(f"{key} is a secret, so it was not saved. Pass it again as {key}=VALUE.")


def _merge(settings: dict[str, Any], given: dict[str, Any]) -> None:
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            _merge(settings[key], value)
        else:
            settings[key] = value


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
