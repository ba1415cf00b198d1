"""Every setting outside `algo` and `env`. docs/settings.md is made from the docstrings."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, cast

from annotated_types import Gt, Le, MinLen

import paceline.learners.algorithms
from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.naming import find_class
from paceline.core.settings import AUTO, Count, Natural, NonNegative, Positive, Settings
from paceline.envs.config import EnvConfig


@dataclass
class ActorsConfig(Settings):
    count: Count = 2
    """Rollout actors."""
    envs: Count = AUTO
    """Environments in each."""
    rollout: Count = AUTO
    """Steps of each environment in a chunk."""
    timeout: Positive = 60.0
    """Seconds of silence before an actor is replaced. One step of all its environments must take less."""
    cpus: NonNegative = 1.0
    """CPUs that each reserves on a cluster."""


@dataclass
class ReplayConfig(Settings):
    shards: Count = 2
    """Processes that hold replay. A3C and PPO use none."""
    capacity: Count = AUTO
    """Transitions over all shards."""
    warmup: Natural = AUTO
    """Transitions collected, with random actions, before the first update."""
    ratio: Positive | None = AUTO
    """Samples trained per step after the warm-up. `null` lets both sides run free."""
    growth: Annotated[float, Gt(0), Le(1)] = AUTO
    """Once replay holds four warm-ups and 4,000 transitions, it grows by this share of new ones, and the rest
    push out the oldest. Multi-step returns of early, poor policies then stop misleading. Auto is 1, or
    0.25 for Rainbow without images."""
    compress: bool = AUTO
    """Compress frames of 1 kB and more without loss, also A3C's and PPO's. Auto is true with images."""


@dataclass
class LearnerConfig(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    group: Count = AUTO
    """Batches fetched and trained per call. Weights are published after each group."""
    threads: Count | None = None
    """torch's threads. `null`: by the network's size."""
    graph: bool | None = None
    """Capture updates and replay them. `null`: yes, except with `algo.encoder`, or screens on a CPU."""
    bf16: bool = False
    """Run the encoder in bfloat16. Weights, heads, targets and losses stay float32."""


@dataclass
class RuntimeConfig(Settings):
    name: Literal["ray", "inline"] = "ray"
    """Set by `runtime=`."""
    address: str | None = None
    """A Ray cluster to join."""
    wait: Positive = 60.0
    """Seconds to wait for a missing GPU or CPU."""
    timeout: Positive = 120.0
    """Seconds of silence before a shard or the learner is replaced."""
    max_restarts: Natural = 30
    """For any one worker within an hour."""
    jobs: Count = 4
    """Sweep jobs at once under the Ray launcher."""


@dataclass
class RunConfig(Settings):
    dir: Annotated[str, MinLen(1)] | None = None
    """A folder or an `s3://` URI. `null`: `runs/<algo>_<env>_<time>`."""
    steps: Count | None = AUTO
    """Over all actors and resumes, rounded up to whole chunks. Auto is 500,000, or 2M for A3C and PPO."""
    seconds: Positive | None = None
    """Of this command, from its first step."""
    episodes: Count | None = None
    """Over all actors and resumes."""
    target_return: float | None = AUTO
    """Stop when an evaluation's mean reaches this. Only presets have one."""
    resume: bool = False
    """Go on from the newest checkpoint, if there is one."""
    tensorboard: bool = False
    """Also write the metrics as TensorBoard event files. Needs the `tensorboard` extra."""


@dataclass
class EvalConfig(Settings):
    every: Count | None = AUTO
    """Steps between evaluations. On Ray one that is due waits for the last. One more ends the run."""
    episodes: Count = AUTO
    """In each evaluation. Auto is 10, or 1 for TORCS."""
    max_steps: Count = AUTO
    """Cuts an evaluation episode short. Auto is 10,000; Atari 27,000; TORCS 100,000."""


@dataclass
class CheckpointConfig(Settings):
    seconds: Positive = 120.0
    """Between checkpoints. There is always one at the end."""
    replay: bool = False
    """Save replay's contents too. The shards write them while training goes on."""
    keep: Count = 3
    """How many to keep, beside the best."""


@dataclass
class WandbConfig(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` follows `WANDB_MODE` and `wandb offline`. Otherwise it is online when you are logged in."""
    project: str | None = None
    """The project that runs go to. `null`: the one in wandb's own settings, or else `paceline`."""
    entity: str | None = None
    """The team or user. `null`: your default."""
    group: str | None = None
    """`null`: a sweep's folder name."""
    video: bool = False
    """Film the first episode of each evaluation, for wandb and `videos/`. Needs the `video` extra."""
    artifact: bool = False
    """Send the best policy to wandb as an artifact when the run ends."""


@dataclass
class Config(Settings):
    algo: Algorithm = AUTO
    """The algorithm's settings, of the class that `algo.name` picks."""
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
    """Every environment, network and sampler derives its own stream from it."""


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
    "replay.growth": 1.0,
    "learner.group": 1,
    "run.steps": 500_000,
    "run.target_return": None,
    "eval.every": 5_000,
    "eval.episodes": 10,
    "eval.max_steps": 10_000,
}
"""For the `AUTO` settings that neither the algorithm nor the environment's family has a view on."""


def algorithms() -> dict[str, type[Algorithm]]:
    """Returns Paceline's own algorithms by name. Each is the class in its folder's `builder` module."""
    package = paceline.learners.algorithms
    found = {}
    for folder in pkgutil.iter_modules(package.__path__):
        if folder.ispkg:
            builder = importlib.import_module(f"{package.__name__}.{folder.name}.builder")
            for value in vars(builder).values():
                if isinstance(value, type) and issubclass(value, Algorithm) and value.name == folder.name:
                    found[folder.name] = value
    return found


def find_algorithm(name: Any) -> type[Algorithm]:
    """One of ours, or a user's as `module:Class`."""
    if isinstance(name, str) and ":" in name:
        found = find_class(name, cast(type[Algorithm], Algorithm), "algo.name")
        lacking = [
            *sorted(found.__abstractmethods__),
            *([] if hasattr(found, "action_kinds") else ["action_kinds"]),
        ]
        if lacking:
            raise UsageError(f"The algorithm {name} is not complete. Define its {', '.join(lacking)}.")
        return found
    known = algorithms()
    if name not in list(known):
        raise UsageError(
            f"Unknown algorithm '{name}'. Choose algo={' or algo='.join(known)}, or algo=module:Class."
        )
    return known[name]


def with_first_revision(settings: dict[str, Any]) -> dict[str, Any]:
    """Adds to settings from the first release the keys that it lacked, with the values that it behaved by."""
    algo = settings.get("algo", {})
    if "revision" in algo:
        return settings
    ours = algorithms().get(str(algo.get("name", "rainbow")), Algorithm)
    return {**settings, "algo": {**ours.first_revision, **algo, "revision": 1}}


def network_difference(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """The first `algo` setting, as JSON holds them, by which one's weights would not fit the other."""

    def without_module(value: Any) -> Any:  # a user's class may have moved
        return value.rpartition(":")[2] if isinstance(value, str) else value

    for name in ("name", "encoder", "encoder_kwargs", *find_algorithm(ours["name"]).structure):
        if without_module(theirs.get(name, ours[name])) != without_module(ours[name]):
            return name
    return None
