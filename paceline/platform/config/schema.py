"""Every setting outside `algo` and `env`. docs/configuration.md describes them."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, cast

from annotated_types import MinLen

import paceline.learners
from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.naming import find_class
from paceline.core.settings import AUTO, Count, Natural, NonNegative, Positive, Settings
from paceline.envs.config import EnvConfig


@dataclass
class ActorsConfig(Settings):
    count: Count = 2
    envs: Count = AUTO
    rollout: Count = AUTO
    timeout: Positive = 60.0
    cpus: NonNegative = 1.0


@dataclass
class ReplayConfig(Settings):
    shards: Count = 2
    capacity: Count = AUTO
    warmup: Natural = AUTO
    ratio: Positive | None = AUTO


@dataclass
class LearnerConfig(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    group: Count = AUTO
    threads: Count | None = None
    graph: bool | None = None
    bf16: bool = False


@dataclass
class RuntimeConfig(Settings):
    name: Literal["ray", "inline"] = "ray"
    address: str | None = None
    wait: Positive = 60.0
    timeout: Positive = 120.0
    max_restarts: Natural = 30
    jobs: Count = 4


@dataclass
class RunConfig(Settings):
    dir: Annotated[str, MinLen(1)] | None = None
    steps: Count | None = AUTO
    seconds: Positive | None = None
    episodes: Count | None = None
    target_return: float | None = AUTO
    resume: bool = False


@dataclass
class EvalConfig(Settings):
    every: Count | None = AUTO
    episodes: Count = AUTO
    max_steps: Count = AUTO


@dataclass
class CheckpointConfig(Settings):
    seconds: Positive = 120.0
    replay: bool = False
    keep: Count = 3


@dataclass
class WandbConfig(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str = "paceline"
    entity: str | None = None
    group: str | None = None


@dataclass
class Config(Settings):
    algo: Any = None
    """An `Algorithm`, of the class that `algo.name` picks."""
    env: EnvConfig = field(default_factory=EnvConfig)
    actors: ActorsConfig = field(default_factory=ActorsConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)
    run: RunConfig = field(default_factory=RunConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    seed: Natural = 0


DEFAULTS: dict[str, Any] = {
    "algo.lr": 3e-4,
    "algo.batch_size": 128,
    "algo.hidden": [64, 64],
    "env.frame_stack": 1,
    "env.clip_rewards": False,
    "env.native_vector": False,
    "actors.envs": 8,
    "replay.capacity": 100_000,
    "replay.warmup": 0,
    "replay.ratio": 1.0,
    "learner.group": 1,
    "run.steps": 500_000,
    "run.target_return": None,
    "eval.every": 5_000,
    "eval.episodes": 10,
    "eval.max_steps": 10_000,
}
"""For the `AUTO` settings that neither the algorithm nor the environment's family has a view on."""


def algorithms() -> dict[str, type[Algorithm]]:
    """Ours, by name. A folder of `paceline.learners` defines the one of its name in its `config` module."""
    found = {}
    for folder in pkgutil.iter_modules(paceline.learners.__path__):
        if folder.ispkg:
            for value in vars(importlib.import_module(f"paceline.learners.{folder.name}.config")).values():
                if isinstance(value, type) and issubclass(value, Algorithm) and value.name == folder.name:
                    found[folder.name] = value
    return found


def find_algorithm(name: Any) -> type[Algorithm]:
    """One of ours, or a user's as `module:Class`."""
    if isinstance(name, str) and ":" in name:
        return find_class(name, cast(type[Algorithm], Algorithm), "algo.name")
    known = algorithms()
    if name not in list(known):
        raise UsageError(
            f"Unknown algorithm '{name}'. Choose algo={' or algo='.join(known)}, or algo=module:Class."
        )
    return known[name]
