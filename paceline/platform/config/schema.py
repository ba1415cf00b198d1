"""The settings outside `algo` and `env`. Their docstrings are the descriptions in docs/settings.md."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, cast

from annotated_types import Ge, Gt, Le, MinLen
from pydantic import BeforeValidator

import paceline.learners.algorithms
from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.naming import find_class
from paceline.core.settings import AUTO, Count, Natural, NonNegative, Positive, Settings
from paceline.envs.config import EnvConfig


@dataclass
class ActorsConfig(Settings):
    """The `actors` settings: how many actors collect experience, and how much at a time."""

    count: Natural = 2
    """The number of actors, which step the environments and collect experience. With 0, the run trains on
    `data.path` alone, and its schedules, evaluations and checkpoints count updates in place of steps."""
    envs: Count = AUTO
    """The number of environments in each actor."""
    rollout: Count = AUTO
    """The number of steps that each environment takes before its actor sends them on as a chunk."""
    colocate: bool = AUTO
    """Whether each learner steps a batched simulator of its own, of `actors.envs` copies, in its process and
    on its device. No actors are then started. Auto is true if the simulator gives tensors on a GPU."""
    timeout: Positive = 60.0
    """An actor or the evaluator is replaced when one call to an environment takes longer than this, and than
    three times the longest so far. Until an episode has ended, the limit is ten times this."""
    cpus: NonNegative = 1.0
    """The number of CPUs that each actor reserves on a cluster."""
    inference: Literal["local", "central"] = "local"
    """Where actions are computed on Ray. With `central`, actors only step environments and load no torch, and
    policy servers answer them in batches, on the learners' GPUs if they have any."""
    servers: Count = 1
    """The number of policy servers, with `actors.inference=central`."""
    max_wait: Annotated[float, Ge(0), Le(1)] = 0.002
    """The most seconds that a policy server holds a request back, to batch it with those of other actors."""


@dataclass
class ReplayConfig(Settings):
    """The `replay` settings: the size of the replay buffer, and how often its transitions are trained on."""

    shards: Count = 2
    """The number of processes that hold the replay buffer. A3C and PPO use none."""
    capacity: Count = AUTO
    """The number of transitions that replay can hold, over all shards."""
    warmup: Natural = AUTO
    """The number of transitions that are collected with random actions before the first update."""
    ratio: Positive | None = AUTO
    """The number of samples trained for each environment step after the warm-up. With `null`, the actors and
    the learner never wait for each other."""
    growth: Annotated[float, Gt(0), Le(1)] = AUTO
    """The share of new transitions by which replay grows, once it holds four times `replay.warmup` and at
    least 4,000. The rest push out the oldest, so that the multi-step returns of early, poor policies stop
    misleading the learner. Auto is 1, or 0.25 for Rainbow without images."""
    compress: bool = AUTO
    """Whether frames of 1 kB or more are compressed without loss, in replay and in the rollouts of A3C and
    PPO. Auto is true if the observations have images."""
    hindsight: bool = False
    """Whether replay holds four more copies of each step of a goal environment, with goals that its
    episode goes on to reach."""


@dataclass
class DataConfig(Settings):
    """The `data` settings: recorded episodes to learn from, beside or in place of the actors' own."""

    path: Annotated[str, MinLen(1)] | None = None
    """The folder of a Minari dataset, or the id of one that is on this machine. This needs the `data`
    extra."""
    share: Annotated[float, Gt(0), Le(1)] = 0.5
    """The share of every batch that comes from `data.path`. With `actors.count=0` it is all of it."""


@dataclass
class LearnerConfig(Settings):
    """The `learner` settings: where the learner runs, and how it makes its updates."""

    count: Count = 1
    """The number of learners on Ray. Each takes an equal share of every batch, and a GPU of its own if the
    cluster has any. `algo.batch_size` counts over all of them."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The device that the learner trains on. `auto` takes a GPU if there is one."""
    group: Count = AUTO
    """The number of batches that the learner fetches and trains on in one call, after which it may publish
    weights. On Ray, an auto size grows as a run goes on, until a call takes 0.2 to 0.4 s."""
    threads: Count | None = None
    """The number of threads that torch uses in the learner. `null` chooses it by the network's size, and on
    Ray uses fewer whenever that proves faster, as it does beside other work."""
    graph: bool | None = None
    """Whether updates are recorded as a graph and replayed. `null` means yes, except with `algo.encoder`, or
    on a CPU with very large network outputs or images of at least 36 pixels a side."""
    compile: Annotated[bool | None, BeforeValidator(lambda value: None if value == "auto" else value)] = None
    """Whether the update is compiled with torch's compiler, which needs a C++ compiler. `auto`, like `null`,
    compiles beside training once a run has shown that it is long. True starts at once, and an inline run
    then waits for it."""
    bf16: bool = False
    """Whether the encoder runs in bfloat16. Weights, heads, targets and losses stay in float32."""


@dataclass
class RuntimeConfig(Settings):
    """The `runtime` settings: where the workers run, and when they are replaced."""

    name: Literal["ray", "inline"] = "ray"
    """The runtime, which `runtime=` chooses. Ray gives each worker its own process, and the inline runtime
    runs them all in one."""
    address: str | None = None
    """The address of a Ray cluster to join."""
    wait: Positive = 60.0
    """The number of seconds to wait for a missing GPU or CPU to join the cluster."""
    timeout: Positive = 120.0
    """A shard or the learner is replaced when it is silent for longer than this, and than three times its
    longest call so far. For the learner's first update, the limit is ten times this."""
    max_restarts: Natural = 30
    """The number of times that any one worker may be restarted within an hour."""
    jobs: Count = 4
    """The number of a sweep's jobs that run at once under the Ray launcher."""


@dataclass
class RunConfig(Settings):
    """The `run` settings: where a run is saved, and when it ends."""

    dir: Annotated[str, MinLen(1)] | None = None
    """The folder or `s3://` URI in which the run is saved. `null` gives `runs/<algo>_<env>_<time>`."""
    steps: Count | None = AUTO
    """The run ends after this many environment steps, counted over all actors and resumes and rounded up to
    whole chunks. Auto is 500,000, or 2,000,000 for A3C and PPO."""
    seconds: Positive | None = None
    """The run ends after this many seconds, counted from the first step of this command."""
    episodes: Count | None = None
    """The run ends after this many episodes, counted over all actors and resumes."""
    updates: Count | None = AUTO
    """The run ends after this many updates, counted over all resumes and rounded up to whole groups. Auto is
    `null`, or 50,000 with `actors.count=0`."""
    target_return: float | None = AUTO
    """The run ends when a policy's mean return reaches this value and does so again on fresh starts.
    Auto is `null`, and only presets set a target."""
    resume: bool = False
    """Whether the run continues from its newest checkpoint, if it has one."""
    init_from: Annotated[str, MinLen(1)] | None = None
    """The folder or URI of another run, whose best policy and statistics a new run starts from."""
    init_latest: bool = False
    """Whether `run.init_from` takes the other run's latest weights, in place of its best."""
    tensorboard: bool = False
    """Whether metrics are also written as TensorBoard event files. This needs the `tensorboard` extra."""


@dataclass
class EvalConfig(Settings):
    """The `eval` settings: how often the policy is evaluated, and for how long."""

    every: Count | None = AUTO
    """The number of environment steps between evaluations. On Ray, an evaluation that is due waits for the
    previous one to finish. A run ends by evaluating its last weights and scoring the best."""
    episodes: Count = AUTO
    """The number of episodes in each evaluation. Auto is 10, or 1 for TORCS."""
    max_steps: Count = AUTO
    """An evaluation episode is cut short after this many steps. Auto is 10,000, or 27,000 for Atari and
    100,000 for TORCS."""
    stochastic: bool = False
    """Whether evaluations sample actions as training does, in place of taking the best."""
    best_by: Annotated[str, MinLen(1)] = "return"
    """The measure whose highest mean chooses the run's policy, and a sweep's best run: `return`, `length`, a
    `total.NAME` or a number in the episodes' last `info`. A minus sign before the name chooses the lowest."""


@dataclass
class CheckpointConfig(Settings):
    """The `checkpoint` settings: how often a run is saved, and what is kept."""

    seconds: Positive = 120.0
    """The number of seconds between the checkpoints that are kept. A run also saves one at its end, and an
    interim one every 2.5 s, which the next replaces."""
    replay: bool = True
    """Whether replay is saved when a run ends or stops, and meanwhile as often as 3% of the time allows. The
    shards write it while training goes on."""
    keep: Count = 3
    """The number of recent checkpoints to keep, in addition to the best one."""


@dataclass
class WandbConfig(Settings):
    """The `wandb` settings: what is sent to Weights & Biases, and where it goes."""

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """The mode in which wandb logs the run. `auto` follows `WANDB_MODE` and `wandb offline`, and otherwise is
    online if you are logged in."""
    project: str | None = None
    """The wandb project that runs go to. `null` takes the one in wandb's own settings, or else `paceline`."""
    entity: str | None = None
    """The wandb team or user that owns the run. `null` takes your default."""
    group: str | None = None
    """The wandb group that the run belongs to. In a sweep, `null` takes the name of the sweep's folder."""
    video: bool = False
    """Whether the first episode of each evaluation is filmed, for wandb and the run's `videos/` folder. This
    needs the `video` extra."""
    artifact: bool = False
    """Whether the best policy is sent to wandb as an artifact when the run ends."""


@dataclass
class Config(Settings):
    """All the settings of a run, by group."""

    algo: Algorithm = AUTO
    """The algorithm's settings, of the class that `algo.name` picks."""
    env: EnvConfig = field(default_factory=EnvConfig)
    actors: ActorsConfig = field(default_factory=ActorsConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    data: DataConfig = field(default_factory=DataConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)
    run: RunConfig = field(default_factory=RunConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    seed: Natural = 0
    """The run's random seed, from which every environment, network and sampler derives its own stream."""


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
    "run.updates": None,
    "run.target_return": None,
    "eval.every": 5_000,
    "eval.episodes": 10,
    "eval.max_steps": 10_000,
}
"""The values of the `AUTO` settings that neither the algorithm nor the environment's family chooses."""


AUTO_ALGORITHM = "auto"
"""The `algo` with which planning chooses one of Paceline's own algorithms."""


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


def find_algorithm(name: object) -> type[Algorithm]:
    """Returns a built-in algorithm by its name, or a user's by `module:Class`."""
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
    if not isinstance(name, str) or name not in known:
        raise UsageError(
            f"Unknown algorithm '{name}'. Choose algo={' or algo='.join(known)}, or algo=module:Class."
        )
    return known[name]


def network_difference(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """Returns the name of the first `algo` setting that makes two networks differ, or None if they match.

    Both arguments are `algo` settings in the form that JSON holds them.
    """

    def without_module(value: object) -> object:  # A user's class may have moved to another module.
        return value.rpartition(":")[2] if isinstance(value, str) else value

    for name in ("name", "encoder", "encoder_kwargs", *find_algorithm(ours["name"]).structure):
        if without_module(theirs.get(name, ours[name])) != without_module(ours[name]):
            return name
    return None
