"""The one table of the features that each work, and cannot work together. docs/limits.md is made from it."""

from collections.abc import Callable
from typing import NamedTuple

from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import UsageError
from paceline.core.recurrence import remembers
from paceline.core.task import MASK, VECTORS
from paceline.envs.curriculum import Curriculum
from paceline.envs.families import ATARI
from paceline.envs.goal_check import check_goal_rewards
from paceline.envs.wrappers import AddedMask
from paceline.platform.config.schema import Config
from paceline.platform.planning.plan import Plan

FEED_FORWARD = {"td7": "TD7", "flashsac": "FlashSAC"}
"""The feature that each algorithm is, of those that have no `algo.recurrent`."""
FEATURES: dict[str, Callable[[Plan], object]] = {
    "on-policy algorithm": lambda plan: not isinstance(plan.config.algo.buffer(), ReplayNeeds),
    "continuous-control algorithm": lambda plan: plan.config.algo.action_kinds == ("continuous",),
    "TD7": lambda plan: plan.config.algo.name == "td7",
    "FlashSAC": lambda plan: plan.config.algo.name == "flashsac",
    "Sequence or Graph": lambda plan: any(own.varying for own in plan.task.members.values() or [plan.task]),
    "picks": lambda plan: plan.config.algo.picks,
    "algorithm that cannot pick": lambda plan: not plan.config.algo.can_pick,
    "own encoder": lambda plan: plan.config.algo.encoder,
    "frame stacks": lambda plan: plan.config.env.frame_stack > 1,
    "action mask": lambda plan: MASK in plan.task.fields,
    "recurrence": lambda plan: remembers(plan.config.algo),
    "whole episodes": lambda plan: getattr(plan.config.algo.buffer(), "whole_episodes", False),
    "cloning": lambda plan: _built_in(plan.config, "cloning_weight"),
    "noisy layers": lambda plan: _built_in(plan.config, "noisy"),
    "epsilon schedule": lambda plan: isinstance(_built_in(plan.config, "epsilon_end"), list),
    "value rescaling": lambda plan: _built_in(plan.config, "value_rescaling"),
    "categorical values": lambda plan: _built_in(plan.config, "categorical"),
    "reward normalisation": lambda plan: _built_in(plan.config, "normalize_rewards"),
    "game": lambda plan: plan.is_game,
    "one agent": lambda plan: not plan.is_game,
    "named policies": lambda plan: plan.config.algo.policies or plan.config.algo.opponents,
    "self-play": lambda plan: plan.config.algo.self_play,
    "several policies or fixed opponents": lambda plan: plan.task.members,
    "ranking by the pool": lambda plan: plan.config.algo.self_play and plan.config.eval.best_by == "return",
    "central critic": lambda plan: _built_in(plan.config, "central_critic"),
    "shared encoder": lambda plan: _built_in(plan.config, "share_encoder"),
    "critic's image": lambda plan: any(
        set(own.critic_only) - set(VECTORS) for own in plan.task.members.values() or [plan.task]
    ),
    "adaptive rate": lambda plan: _built_in(plan.config, "desired_kl"),
    "rate schedule": lambda plan: (
        isinstance(plan.config.algo.lr, list) or _built_in(plan.config, "lr_decay_steps")
    ),
    "wrappers": lambda plan: _wrappers(plan.config),
    "wrappers but TimeLimit": lambda plan: any(not w.endswith(":TimeLimit") for w in _wrappers(plan.config)),
    "mask in info": lambda plan: AddedMask in plan.source.wrappers,
    "curriculum": lambda plan: plan.config.env.curriculum,
    "randomized attributes": lambda plan: plan.config.env.randomize,
    "limits": lambda plan: plan.config.algo.limits,
    "actors' priorities": lambda plan: getattr(plan.config.algo.buffer(), "actor_priorities", False),
    "clipped rewards": lambda plan: plan.config.env.clip_rewards,
    "native vector": lambda plan: plan.config.env.native_vector,
    "batched simulator": lambda plan: plan.source.batched,
    "single environments": lambda plan: not plan.config.env.native_vector,
    "colocation": lambda plan: plan.config.actors.colocate,
    "Rainbow": lambda plan: plan.config.algo.name == "rainbow",
    "own algorithm": lambda plan: ":" in plan.config.algo.name,
    "replay of sequences": lambda plan: (
        remembers(plan.config.algo) and isinstance(plan.config.algo.buffer(), ReplayNeeds)
    ),
    "Atari": lambda plan: plan.source.family is ATARI,
    "hindsight": lambda plan: plan.config.replay.hindsight,
    "dataset": lambda plan: plan.config.data.path,
    "no dataset": lambda plan: not plan.config.data.path,
    "actors": lambda plan: plan.config.actors.count,
    "no actors": lambda plan: not plan.config.actors.count,
    "forced compiling": lambda plan: plan.config.learner.compile,
    "plain updates": lambda plan: plan.config.learner.graph is False,
    "warm start": lambda plan: plan.config.run.init_from,
    "episode limit": lambda plan: plan.config.run.episodes,
    "update limit": lambda plan: plan.config.run.updates,
    "target return": lambda plan: plan.config.run.target_return is not None,
    "no evaluations": lambda plan: plan.config.eval.every is None,
    "env=remote": lambda plan: plan.remote,
    "central inference": lambda plan: plan.config.actors.inference == "central",
    "env.eval_kwargs": lambda plan: plan.config.env.eval_kwargs,
    "wandb video": lambda plan: plan.config.wandb.video,
    "wandb artifact": lambda plan: plan.config.wandb.artifact,
}
"""Whether a plan has each feature."""
USES = (
    "hub",
    "hub worker",
    "Optuna",
    "paceline record",
    "eval --baseline",
    "eval --opponent",
    "eval --video",
    "paceline eval",
    "parallel jobs",
)
"""The features that the command decides, and not the settings."""

_FRESH = (
    "An algorithm such as A3C or PPO learns only from its own fresh steps, so it cannot use {}. "
    "Use algo=rainbow, td3, td7, sac or flashsac."
)
_ORDINARY = "Paceline must reach into ordinary environments for this. Set env.native_vector=false."
_SINGLE = "{} needs single environments, which a batched simulator does not have. {}."
_WITH_ACTORS = "{} Set actors.colocate=false."
_NOT_PASSED = "A hub cannot pass {} on to its workers. Leave it out, or use `paceline train`."
_FIXED = "{} arrays of a fixed size. {}, or name the part in env.leave_out."
_RESCALING = "algo.value_rescaling replaces both the distribution of returns and the unit of rewards."


class Unsuitable(UsageError):
    """A refusal that another algorithm may not meet: by a `row` of the table, or else of the actions."""

    def __init__(self, message: str, row: "Refusal | None" = None) -> None:
        super().__init__(message)
        self.row = row


_THEIRS = "Paceline cannot reach into simulators that call in. Leave out {}, and do that in the simulator."
_UNPLAYED = "Paceline cannot start an episode of a simulator that calls in. Run it against `paceline serve`."


class Refusal(NamedTuple):
    """Two features that a run cannot have together, with the cause and the remedy."""

    first: str
    second: str
    reason: str

    @property
    def pair(self) -> str:
        return f"'{self.first}' with '{self.second}'"

    @property
    def message(self) -> str:
        return f"Cannot combine {self.pair}. {self.reason}"


REFUSED = [Refusal(*row) for row in (
    ("TD7", "recurrence", "TD7 has no recurrent form. Use algo=td3 or sac, or env.frame_stack."),
    ("FlashSAC", "recurrence", "FlashSAC has no recurrent form. Use algo=td3 or sac, or env.frame_stack."),
    ("continuous-control algorithm", "action mask",
     "A mask needs discrete actions, which this algorithm cannot take. Use algo=rainbow, ppo or a3c."),
    ("picks", "algorithm that cannot pick",
     "algo.picks needs a score for each item. Use algo=rainbow, ppo or a3c."),
    ("picks", "frame stacks", "algo.picks scores the items of one frame. Set env.frame_stack=1."),
    ("picks", "recurrence", "The recurrent layer keeps nothing of single items. Set algo.recurrent=null."),
    ("picks", "own encoder", "algo.encoder gives no features for single items. Leave one of them out."),
    ("picks", "game", "algo.picks needs an environment with one agent. Leave it out."),
    ("Sequence or Graph", "frame stacks", _FIXED.format("A stack joins", "Set env.frame_stack=1")),
    ("Sequence or Graph", "recurrence", _FIXED.format("Memory is trained on", "Set algo.recurrent=null")),
    ("Sequence or Graph", "own encoder", _FIXED.format("algo.encoder is given", "Leave it out")),
    ("Sequence or Graph", "game", _FIXED.format("A game's agents observe", "Pad the part to a Box")),
    ("Sequence or Graph", "batched simulator", _FIXED.format("A batch is made of", "Pad the part to a Box")),
    ("Sequence or Graph", "native vector", _FIXED.format("A vector gives", "Set env.native_vector=false")),
    ("Sequence or Graph", "dataset", _FIXED.format("A dataset holds", "Leave out data.path")),
    ("Sequence or Graph", "paceline record", _FIXED.format("A dataset holds", "Pad the part to a Box")),
    ("game", "dataset", "data.path needs an environment with one agent. Leave it out."),
    ("game", "hindsight", "replay.hindsight needs an environment with one agent. Leave it out."),
    ("game", "native vector", "env.native_vector needs an environment with one agent. Set it to false."),
    ("game", "wrappers but TimeLimit", "A game takes no wrapper but TimeLimit. Wrap it in its factory."),
    ("game", "hub", "A hub cannot train a multi-agent environment. Use `paceline train`."),
    ("game", "paceline record", "A dataset needs an environment with one agent. Record another."),
    ("game", "eval --baseline", "--baseline needs an environment with one agent. Use --opponent."),
    ("one agent", "eval --opponent", "--opponent needs a game. Compare one agent with --baseline."),
    ("one agent", "named policies",
     "algo.policies and algo.opponents need a multi-agent environment. Leave them out."),
    ("one agent", "central critic", "algo.central_critic needs a multi-agent environment. Set it to false."),
    ("one agent", "self-play", "algo.self_play needs a multi-agent environment. Leave it out."),
    ("self-play", "several policies or fixed opponents",
     "algo.self_play needs one policy that plays every seat. Leave it out, or algo.policies and "
     "algo.opponents."),
    ("ranking by the pool", "Optuna",
     "In self-play each job's return is against its own pool, so Optuna cannot compare them. Sweep over a "
     "grid, and compare the runs with `paceline eval --opponent`."),
    ("shared encoder", "critic's image",
     "The critic needs its own encoder for such a part in algo.critic_only. Set algo.share_encoder=false."),
    ("adaptive rate", "rate schedule",
     "algo.desired_kl sets the learning rate. Give algo.lr one number, and set algo.lr_decay_steps=null."),
    ("no actors", "no dataset",
     "actors.count=0 is not allowed without data.path, as it leaves nothing to learn from. "
     "Set it to 1 or more, or add data.path."),
    ("on-policy algorithm", "dataset", _FRESH.format("data.path")),
    ("on-policy algorithm", "hindsight", _FRESH.format("replay.hindsight")),
    ("actors", "cloning",
     "algo.cloning_weight would also clone the actors' exploration. Set it to null, or actors.count=0."),
    ("no actors", "hindsight", "replay.hindsight needs actors. Leave it out, or raise actors.count."),
    ("no actors", "curriculum", "env.curriculum needs actors. Leave it out, or raise actors.count."),
    ("no actors", "randomized attributes", "env.randomize needs actors. Leave it out, or add actors."),
    ("no actors", "episode limit", "run.episodes needs actors. Limit the run with run.updates."),
    ("hindsight", "recurrence",
     "replay.hindsight relabels single steps, and not sequences. Set algo.recurrent=null."),
    ("hindsight", "clipped rewards",
     "replay.hindsight needs the environment's own rewards. Set env.clip_rewards=false."),
    ("recurrence", "whole episodes",
     "Sequences cannot be held back until their episode ends. Set algo.whole_episodes=false."),
    ("noisy layers", "epsilon schedule",
     "algo.epsilon_end has no effect with noisy layers. Give its schedule to algo.noisy_epsilon, "
     "or set algo.noisy=false."),
    ("value rescaling", "categorical values", f"{_RESCALING} Set algo.categorical=false."),
    ("value rescaling", "reward normalisation", f"{_RESCALING} Set algo.normalize_rewards=false."),
    ("batched simulator", "wrappers",
     _SINGLE.format("A wrapper", "Wrap the whole simulator in a function that env.id names")),
    ("batched simulator", "curriculum", _SINGLE.format("env.curriculum", "Let the simulator follow its own")),
    ("batched simulator", "randomized attributes", _SINGLE.format("env.randomize", "Let it draw its own")),
    ("batched simulator", "hindsight", _SINGLE.format("replay.hindsight", "Leave it out")),
    ("batched simulator", "wandb video", _SINGLE.format("wandb.video", "Set it to false")),
    ("batched simulator", "eval --video", _SINGLE.format("--video", "Leave it out")),
    ("batched simulator", "eval --baseline", _SINGLE.format("--baseline", "Leave it out")),
    ("batched simulator", "paceline record", _SINGLE.format("Recording", "Record another environment")),
    ("colocation", "single environments", _WITH_ACTORS.format(
        "A learner needs a batched simulator or a native vector, with no wrappers, to step it itself.")),
    ("colocation", "Rainbow", "Rainbow explores on the host. Use algo=ppo, or set actors.colocate=false."),
    ("colocation", "own algorithm", _WITH_ACTORS.format("A policy of your own explores on the host.")),
    ("colocation", "replay of sequences",
     "Replay on a learner's device holds single steps. Use algo=ppo or env.frame_stack, "
     "or set actors.colocate=false."),
    ("colocation", "dataset", _WITH_ACTORS.format("A learner's own replay is not mixed with data.path.")),
    ("colocation", "hub", _WITH_ACTORS.format("A hub's workers collect with an actor.")),
    ("colocation", "hub worker", _WITH_ACTORS.format("A hub's worker collects with an actor.")),
    ("native vector", "Atari", _ORDINARY),
    ("native vector", "wrappers", _ORDINARY),
    ("native vector", "mask in info", _ORDINARY),
    ("native vector", "curriculum", _ORDINARY),
    ("native vector", "randomized attributes", _ORDINARY),
    ("native vector", "hindsight", _ORDINARY),
    ("limits", "game", "algo.limits needs an environment with one agent. Put the costs into the rewards."),
    ("limits", "dataset", "A dataset holds no costs. Leave out data.path, or give its run as run.init_from."),
    ("limits", "actors' priorities",
     "Actors do not know what a cost weighs against the reward. Set algo.actor_priorities=false."),
    ("forced compiling", "plain updates",
     "learner.compile=true needs the recorded update that learner.graph=false turns off. Leave one out."),
    ("no evaluations", "target return",
     "run.target_return needs evaluations. Set eval.every, or run.target_return=null."),
    ("no evaluations", "wandb video", "wandb.video needs evaluations. Set eval.every, or wandb.video=false."),
    ("no evaluations", "wandb artifact",
     "wandb.artifact needs evaluations. Set eval.every, or wandb.artifact=false."),
    ("no evaluations", "Optuna",
     "Optuna compares the jobs' scores, so it needs evaluations. Set eval.every."),
    ("env=remote", "wrappers", _THEIRS.format("the wrappers")),
    ("env=remote", "curriculum", _THEIRS.format("env.curriculum")),
    ("env=remote", "randomized attributes", _THEIRS.format("env.randomize")),
    ("env=remote", "env.eval_kwargs", _THEIRS.format("env.eval_kwargs")),
    ("env=remote", "wandb video", _THEIRS.format("wandb.video")),
    ("env=remote", "hindsight", "replay.hindsight needs the environment's compute_reward. Leave it out."),
    ("env=remote", "central inference", "The actors answer the calls. Set actors.inference=local."),
    ("env=remote", "no actors", "The actors answer the calls. Raise actors.count."),
    ("env=remote", "hub", "A hub's workers step their own environments. Use `paceline train`."),
    ("env=remote", "parallel jobs", "Only one job at a time can have the port. Leave out hydra/launcher."),
    ("env=remote", "paceline eval", _UNPLAYED),
    ("env=remote", "paceline record", _UNPLAYED),
    ("hub", "dataset", _NOT_PASSED.format("data.path")),
    ("hub", "hindsight", _NOT_PASSED.format("replay.hindsight")),
    ("hub", "limits", _NOT_PASSED.format("algo.limits")),
    ("hub", "update limit", _NOT_PASSED.format("run.updates")),
    ("hub worker", "warm start", "A worker starts from the hub's weights. Leave out run.init_from."),
)]  # fmt: skip


def features_of(plan: Plan) -> set[str]:
    return {name for name, is_in in FEATURES.items() if is_in(plan)}


def refusal_of(*features: str) -> Refusal | None:
    """Returns the first row of the table whose two features are both among these."""
    return next((row for row in REFUSED if row.first in features and row.second in features), None)


def check_pairings(plan: Plan, *uses: str) -> None:
    """Raises `UsageError` for a pair in the table. `uses` are those of `USES` that the command adds."""
    refuse_pair_among(*features_of(plan), *uses)


def refuse_pair_among(*features: str) -> None:
    if refusal := refusal_of(*features):
        raise Unsuitable(refusal.message, refusal)


def _built_in(config: Config, name: str) -> object:
    """Returns a setting of one of Paceline's algorithms. A user's may mean something else by the name."""
    return None if ":" in config.algo.name else getattr(config.algo, name, None)


def _wrappers(config: Config) -> list[str]:
    entries = *config.env.wrappers, *config.env.training_wrappers
    return [str(entry.get("name") if isinstance(entry, dict) else entry) for entry in entries]


def check_for_training(plan: Plan) -> None:
    """Refuses what would mislead training. A stored run with such settings can still be played."""
    config = plan.config
    has_own_limit = "run.updates" in plan.given and config.run.updates
    if not config.actors.count and config.run.steps and not has_own_limit:
        raise UsageError(
            f"run.steps={config.run.steps} would never be reached, as actors.count=0 takes no environment "
            "steps. Limit the run with run.updates instead, or set run.steps=null."
        )
    if (count := plan.source.batched and plan.source.batched.fixed_count) and config.actors.envs != count:
        raise UsageError(
            f"{config.env.id} always has {count} copies, and not actors.envs={config.actors.envs}. "
            "Leave actors.envs out, or let the simulator take num_envs and leave that out of env.kwargs."
        )
    if (name := config.eval.best_by.removeprefix("-")) in config.env.totals:
        raise UsageError(
            f"{name} is summed over each episode, as env.totals says. Set eval.best_by="
            f"{config.eval.best_by.removesuffix(name)}total.{name}, or env.totals=[] for its last value."
        )
    if config.replay.hindsight:
        with plan.training_source.make() as example:
            check_goal_rewards(Curriculum.of(config.env).wrap(example), plan.agent_codec)
