"""What a run keeps under `checkpoints/`. docs/runs.md describes the format."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from paceline.core.arguments import for_json
from paceline.core.data import State, Weights
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged
from paceline.envs.space_files import describe_space
from paceline.platform.config.schema import network_difference, with_first_revision
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Runtime
from paceline.platform.storage.bundles import Bundle, BundleSeries
from paceline.platform.storage.progress import Progress
from paceline.platform.training.replay_files import begin_replay_save

INHERITED = {
    "algo.revision", "algo.normalize_observations", "algo.normalize_rewards", "algo.initial_temperature",
    "algo.noisy_epsilon", "replay.growth",
}  # fmt: skip
"""The settings whose automatic values differ between releases."""


class Checkpoints:
    """Three series. Replay is apart so that a stop with little time left still saves the learner."""

    def __init__(self, run_folder: Path, warn: Callable[[str], None]) -> None:
        folder = run_folder / "checkpoints"
        self._states, self._bests, self._replays = (
            BundleSeries(folder, kind) for kind in ("state", "best", "replay")
        )
        self._warn = warn

    def save(self, plan: Plan, progress: Progress, state: State, weights: Weights) -> None:
        files = [("state", state), ("policy", weights._asdict())]
        self._states.write(
            {**_describe(plan), "progress": asdict(progress)}, files, plan.config.checkpoint.keep
        )

    def save_best(self, plan: Plan, weights: Weights, eval_return: float) -> None:
        self._bests.write({**_describe(plan), "eval_return": eval_return}, [("policy", weights._asdict())], 1)

    def amend_progress(self, progress: Progress) -> None:
        self._states.amend({"progress": asdict(progress)})

    def begin_replay_save(self, plan: Plan, runtime: Runtime, env_steps: int) -> Future[None]:
        return begin_replay_save(self._replays, plan, runtime, env_steps)

    def latest(self) -> Bundle | None:
        return self._states.newest(self._warn)

    def best(self) -> Bundle | None:
        return self._bests.newest(self._warn)

    def replay(self) -> Bundle | None:
        return self._replays.newest(self._warn)


def _describe(plan: Plan) -> dict[str, Any]:
    spaces = [describe_space(space) for space in plan.spaces]
    return _as_stored({"config": plan.settings(), "task": asdict(plan.task), "spaces": spaces})


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(for_json(value), default=str))


def stored_settings(bundle: Bundle) -> dict[str, Any]:
    """Returns the settings that the bundle was trained with, also those that its release had no key for."""
    return merged({"replay": {"growth": 1.0}}, with_first_revision(bundle.manifest["config"]))


def inherit_rules(bundle: Bundle, plan: Plan) -> None:
    """Makes a resumed run go on as it was trained, in the `INHERITED` settings that were not given."""
    stored = dotted(stored_settings(bundle))
    for key in (INHERITED & stored.keys() & dotted(asdict(plan.config)).keys()) - plan.given:
        group, name = key.split(".")
        setattr(getattr(plan.config, group), name, stored[key])
    plan.task = replace(plan.task, revision=plan.config.algo.revision)


def changed_settings(bundle: Bundle, plan: Plan) -> dict[str, tuple[Any, Any]]:
    """The saved and the present value of each setting that differs."""
    saved, present = dotted(stored_settings(bundle)), dotted(_as_stored(plan.settings()))
    return {key: (saved[key], value) for key, value in present.items() if saved.get(key, value) != value}


def check_compatible(bundle: Bundle, plan: Plan, remedy: str) -> None:
    """Whether the saved networks fit this plan."""
    saved, present = stored_settings(bundle)["algo"], _as_stored(plan.settings()["algo"])
    if name := network_difference(saved, present):
        raise UsageError(f"The checkpoint has algo.{name}={saved[name]}, not {present[name]}. {remedy}")
    if not bundle.manifest["task"].items() <= _as_stored(asdict(plan.task)).items():
        raise UsageError(
            f"The checkpoint is for other observations or actions "
            f"(env.id={bundle.manifest['config']['env']['id']}) than these env settings give. {remedy}"
        )
