"""Refuses settings that are each allowed, and cannot work together."""

from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import UsageError
from paceline.core.recurrence import remembers
from paceline.envs.curriculum import Curriculum
from paceline.envs.goal_check import check_goal_rewards
from paceline.platform.config.schema import Config
from paceline.platform.config.unread import describe_unread
from paceline.platform.planning.plan import Plan


def check_for_training(plan: Plan) -> None:
    """Refuses what would mislead training. A stored run with such settings can still be played."""
    config = plan.config
    has_own_limit = "run.updates" in plan.given and config.run.updates
    if not config.actors.count and config.run.steps and not has_own_limit:
        raise UsageError(
            f"run.steps={config.run.steps} would never be reached, as actors.count=0 takes no environment "
            "steps. Limit the run with run.updates instead, or set run.steps=null."
        )
    _check_criterion(config)
    if config.replay.hindsight:
        with plan.training_source.make() as example:
            check_goal_rewards(
                Curriculum(config.env.curriculum).wrap(example), plan.single_codec("replay.hindsight")
            )


def _check_criterion(config: Config) -> None:
    if (name := config.eval.best_by.removeprefix("-")) in config.env.totals:
        raise UsageError(
            f"{name} is summed over each episode, as env.totals says. Set eval.best_by="
            f"{config.eval.best_by.removesuffix(name)}total.{name}, or env.totals=[] for its last value."
        )


def name_unread_settings(plan: Plan) -> list[str]:
    """Returns the sentences that name the settings which the user changed and this run does not read."""
    return describe_unread(plan.config, plan.task, plan.source.family.defaults)


def check_sources_of_data(config: Config) -> None:
    """Checks the settings that say what a run learns from. The algorithm's defaults must be filled in."""
    algo, offline = config.algo, not config.actors.count
    if offline and config.data.path is None:
        raise UsageError(
            "actors.count=0 is not allowed without data.path, as it leaves nothing to learn from. "
            "Set it to 1 or more, or add data.path."
        )
    for key, used in (("data.path", config.data.path), ("replay.hindsight", config.replay.hindsight)):
        if used and not isinstance(algo.buffer(), ReplayNeeds):
            raise UsageError(
                f"{algo.name} learns only from its own fresh steps, so it cannot use {key}. "
                "Use algo=rainbow, td3, td7 or sac."
            )
    if getattr(algo, "cloning_weight", None) and not offline and ":" not in algo.name:
        raise UsageError(
            "algo.cloning_weight would also clone the actors' exploration. Set it to null, or actors.count=0."
        )
    needing_actors = {
        "replay.hindsight": config.replay.hindsight,
        "env.curriculum": config.env.curriculum,
        "run.episodes": config.run.episodes,
    }
    for key, value in needing_actors.items():
        if value and offline:
            raise UsageError(f"{key} needs actors, and actors.count is 0. Leave one of them out.")
    if config.replay.hindsight and remembers(algo):
        raise UsageError(
            "replay.hindsight relabels single steps, and not sequences. Set algo.recurrent=null."
        )
    if config.replay.hindsight and config.env.clip_rewards:
        raise UsageError("replay.hindsight needs the environment's own rewards. Set env.clip_rewards=false.")


def check_for_game(config: Config, is_team: bool) -> None:
    """Refuses what a multi-agent environment cannot have. A team has several policies, or a pool."""
    for key, used in (("data.path", config.data.path), ("replay.hindsight", config.replay.hindsight)):
        if used:
            raise UsageError(f"{key} needs an environment with one agent. Leave it out.")
    for entry in (*config.env.wrappers, *config.env.training_wrappers):
        if not str(entry.get("name") if isinstance(entry, dict) else entry).endswith(":TimeLimit"):
            raise UsageError(
                "A multi-agent environment takes no wrapper but TimeLimit. Wrap it in its parallel_env."
            )
    if is_team and (remembers(config.algo) or config.learner.count > 1):
        raise UsageError(
            "Several policies, and algo.opponents, work with neither algo.recurrent nor learner.count. "
            "Leave those out, or let all agents share one policy."
        )


def check_for_hub(config: Config, is_game: bool) -> None:
    """Refuses what a hub cannot pass on to its workers."""
    if is_game:
        raise UsageError("A hub cannot train a multi-agent environment. Use `paceline train`.")
    _check_criterion(config)
    used = {
        "data.path": config.data.path,
        "replay.hindsight": config.replay.hindsight,
        "env.curriculum": config.env.curriculum,
        "run.init_from": config.run.init_from,
        "run.updates": config.run.updates,
    }
    if key := next((key for key, value in used.items() if value), None):
        raise UsageError(f"A hub cannot pass {key} on to its workers. Leave it out, or use `paceline train`.")
