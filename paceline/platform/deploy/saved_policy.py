"""Loads a stored run's settings and weights, so that its policy can play without Ray."""

import importlib.machinery
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import Space

from paceline.actors.acting import Acting
from paceline.core.data import Weights
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged, nested, under
from paceline.core.protocols import Policy
from paceline.core.task import JOINT, Field, Task
from paceline.core.teams import policy_for
from paceline.envs.codecs import CodecRules, Spaces
from paceline.envs.spaces import Codec
from paceline.platform.config.known_factories import check_stored_factory
from paceline.platform.config.secrets import hide_secrets, refuse_hidden
from paceline.platform.config.user_code import named_code
from paceline.platform.config.validation import parse_config
from paceline.platform.deploy.agent import Agent
from paceline.platform.planning.chosen_policy import chosen_bundle
from paceline.platform.planning.plan import Plan, make_task
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import (
    Stored,
    check_compatible,
    stored_settings,
    stored_spaces,
)
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import open_for_reading
from paceline.platform.storage.progress import Progress

CODE_KEYS = ("algo.name", "algo.encoder", "algo.encoder_kwargs.")
"""The settings that may be given again on loading, since a class may have moved and secrets are not saved."""
FOLLOWING_KEYS = ("algo.name", "algo.encoder", "eval.episodes")


class NoCheckpoint(UsageError):
    """The run has no weights of the kind that was asked for, which it may get as it trains."""


@dataclass(frozen=True)
class Which:
    """One of a run's policies. With nothing given, it is the one that the run has chosen."""

    best: bool | None = None
    """True insists on the best evaluated weights, and False on the latest."""
    step: int | None = None
    """The step of a checkpoint that was kept."""
    policy: str | None = None
    """In a multi-agent run, the name of a policy or of an agent that it plays."""

    def __post_init__(self) -> None:
        if self.best and self.step is not None:
            raise UsageError("Choose either the best policy or a checkpoint, and not both.")


@dataclass(frozen=True)
class StoredRun:
    """The weights that were taken from a run, with the settings that trained them."""

    bundle: Bundle
    stored: dict[str, Any]
    weights: Weights
    kind: str
    """Which weights these are: "best", "latest" or "checkpoint"."""
    aside: str
    """What else the user should know about the choice, as a sentence or nothing."""

    @property
    def step(self) -> int:
        """A run without actors counts its updates."""
        progress = self.bundle.manifest.get("progress")
        return Progress(**progress).step if progress else self.weights.env_steps or self.weights.version

    def describe(self) -> str:
        what = "checkpoint" if self.kind == "checkpoint" else f"{self.kind} policy,"
        return f"Took the {what} of step {self.step:,}. {self.aside}".strip()

    def origin(self, location: str) -> dict[str, Any]:
        """Says where the weights come from. The run is named without its path, as this may be passed on."""
        score = self.bundle.manifest.get("score") or {}
        return {
            "run": Path(location).expanduser().resolve().name,
            "algorithm": self.stored["algo"]["name"],
            "env": self.stored["env"]["id"],
            "weights": self.kind,
            "step": self.step,
            "score": score.get("return"),
            "score_interval": score.get("interval"),
        }

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        # The given env.kwargs also go into env.eval_kwargs, or the run's own would override them.
        kwargs = {"env": {"eval_kwargs": given.get("env", {}).get("kwargs", {})}}
        return merged(merged(self.stored, kwargs), given)

    def plan(self, given: dict[str, Any]) -> Plan:
        """Returns the whole plan, which needs the run's environment. `given` overrides settings."""
        plan = resolve(self.settings(given), Stored(stored_spaces(self.bundle)))
        check_compatible(self.bundle, plan, "Leave out the overrides that change them.")
        return plan


class SavedPolicy(NamedTuple):
    """A policy with its weights loaded, and the codec that converts its observations and actions."""

    policy: Policy
    codec: Codec
    task: Task
    saturating: bool = False
    """Whether the policy can take an infinite observation."""
    spaces: Spaces = (Space(), Space())
    origin: Mapping[str, Any] = {}

    def agent(self, seed: int | None = None) -> Agent:
        return Agent(Acting(self.policy, self.task), self.codec, self.saturating, seed)


def load_policy(location: str, which: Which, given: dict[str, Any]) -> SavedPolicy:
    """Loads the policy alone, without the environment or its wrappers, and says which weights it has."""
    run = open_run(location, which, given, with_env=False)
    policy = policy_of(run, which.policy, given)
    print(run.describe(), file=sys.stderr)
    return policy._replace(origin=run.origin(location) | ({"policy": which.policy} if which.policy else {}))


def policy_of(run: StoredRun, name: str | None, given: dict[str, Any]) -> SavedPolicy:
    """In a multi-agent run, `name` is that of a policy or of an agent that it plays."""
    bundle, settings, weights = run.bundle, run.settings(given), run.weights
    spaces: Any = stored_spaces(bundle) or resolve(settings).spaces  # The format does not require them.
    refuse_hidden({"algo": settings["algo"]})
    config = parse_config(settings)
    if agents := bundle.manifest.get("agents"):
        spaces, weights = _one_policy(name, agents, spaces, weights)
    elif name is not None:
        raise UsageError(f"This run has one agent, and no policy named '{name}'. Leave the name out.")
    rules = CodecRules.of(config.algo, config.env.leave_out)
    # The critic or its statistics are part of the model, although acting does not need their fields.
    task, unseen = make_task(config, rules.agent_codec(*spaces)), {}
    if agents:
        stored = bundle.manifest["task"]
        if joint := next(iter(stored["members"].values()), stored)["fields"].get(JOINT):
            unseen[JOINT] = Field(tuple(joint["shape"]), joint["dtype"])
    policy = policy_for(config.algo, replace(task, fields=task.fields | unseen))
    try:
        policy.load(weights)
    except (KeyError, ValueError) as error:
        raise UsageError(
            f"The saved weights do not fit the network ({error}). Use the classes that the run trained."
        ) from error
    codec, both = rules.without_critic().agent_codec(*spaces), (spaces[0], spaces[1])
    return SavedPolicy(policy, codec, make_task(config, codec), config.algo.clips_inputs, both)


def _one_policy(
    name: str | None, agents: dict[str, str], spaces: tuple[Any, Any], weights: Weights
) -> tuple[tuple[Space, Space], Weights]:
    """Returns the spaces and the weights of one policy, given the policy of each agent."""
    names = list(dict.fromkeys(agents.values()))
    chosen = (
        names[0] if name is None and len(names) == 1 else name if name in names else agents.get(name or "")
    )
    if chosen is None:
        raise UsageError(
            f"This run has the policies {', '.join(names)}. Name one, or an agent, with --policy NAME "
            "or paceline.load(policy=NAME)."
        )
    agent = next(agent for agent, policy in agents.items() if policy == chosen)
    arrays = under(chosen, weights.arrays) or weights.arrays
    return (spaces[0][agent], spaces[1][agent]), weights._replace(arrays=arrays)


def open_run(location: str, which: Which, given: dict[str, Any], with_env: bool) -> StoredRun:
    """Reads a run's weights, and refuses code that the run brings along unless `given` names it."""
    with open_for_reading(location) as folder:
        try:
            run = _take(folder, which)
        except (OSError, UsageError):  # A run that is still going may just have replaced the checkpoint.
            run = _take(folder, which)
        if run is None:
            lacking = "evaluated checkpoint" if which.best else "checkpoint"
            raise NoCheckpoint(
                f"There is no {lacking} in {hide_secrets(location)}. Give the folder of a run that has one."
            )
        with_env = with_env or not run.bundle.manifest["spaces"]
        for key, name in named_code(run.stored if with_env else {"algo": run.stored["algo"]}):
            if key not in dotted(given):
                _refuse_code_from(folder, key, name)
                if key == "env.id":
                    check_stored_factory(name)
    return run


def _take(folder: Path, which: Which) -> StoredRun | None:
    warnings: list[str] = []
    checkpoints = Checkpoints(folder, warnings.append)
    bundle: Bundle | None
    if which.step is not None:
        bundle = checkpoints.at_step(which.step)
    elif which.best is None:
        bundle = chosen_bundle(checkpoints)
    else:  # A run that is passed on may hold only its best policy.
        bundle = checkpoints.best() if which.best else checkpoints.latest() or checkpoints.best()
    if bundle is None:
        return None
    weights, is_best = Weights(**bundle.read("policy")), "state" not in bundle.manifest["files"]
    if is_best and which.best is False:
        warnings.append("The run holds no other.")
    elif not is_best and which.best is None and which.step is None:
        warnings.append("No evaluation has chosen one for the run as it is.")
    kind = "best" if is_best else "latest" if which.step is None else "checkpoint"
    stored = merged(stored_settings(bundle), _since_changed(folder) if is_best else {})
    return StoredRun(bundle, stored, weights, kind, " ".join(warnings))


def _since_changed(folder: Path) -> dict[str, Any]:
    """Returns the latest values of the settings that a resume may change while the best policy stays."""
    with suppress(UsageError):
        if latest := Checkpoints(folder, lambda _: None).latest():
            settings = dotted(stored_settings(latest))
            return nested({key: settings[key] for key in FOLLOWING_KEYS if key in settings})
    return {}


def _refuse_code_from(folder: Path, key: str, name: str) -> None:
    """Raises `UsageError` if the module lies in the run's folder, since a run may not bring its own code."""
    module = name.rpartition(":")[0]
    if any(file.is_relative_to(folder.resolve()) for file in _files_behind(module)):
        raise UsageError(
            f"The run names the module '{module}', which lies inside the run's own folder. "
            f"If you trust it, say so by passing {key}={name}."
        )


def _files_behind(module: str) -> Iterator[Path]:
    """Yields the files that importing the module would run, without running any of them."""
    folders = None
    for part in module.split("."):
        if (spec := importlib.machinery.PathFinder.find_spec(part, folders)) is None:
            return
        if spec.origin:
            yield Path(spec.origin).resolve()
        folders = list(spec.submodule_search_locations or [])
