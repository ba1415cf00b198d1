"""Completes a config from its algorithm and environment, and refuses what cannot work."""

import math
from dataclasses import asdict
from typing import Any

from paceline.core.errors import UsageError
from paceline.core.nesting import dotted
from paceline.core.settings import AUTO
from paceline.core.task import Task
from paceline.core.teams import policy_for
from paceline.envs.codecs import CodecRules
from paceline.envs.curriculum import Curriculum
from paceline.envs.families import ATARI
from paceline.envs.goals import GoalRules
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.source import EnvSource
from paceline.envs.wrappers import AddedMask
from paceline.learners.common.builtin_config import CloningConfig
from paceline.platform.config.schema import DEFAULTS, Config, algorithms
from paceline.platform.config.secrets import refuse_hidden
from paceline.platform.config.validation import parse_config
from paceline.platform.data_paths.choice import data_path_for
from paceline.platform.planning.environments import sources_for
from paceline.platform.planning.left_out import check_leave_out, refuse_unread
from paceline.platform.planning.pairings import check_for_game, check_sources_of_data
from paceline.platform.planning.plan import Plan, make_task
from paceline.platform.storage.migrations import upgraded_config_file

OFFLINE_DEFAULTS = {"run.steps": None, "run.updates": 50_000}


def make_plan(values: dict[str, Any]) -> Plan:
    """Returns the complete plan for these settings, or raises `UsageError` for bad input.

    It starts nothing but a few environments, which it closes again.
    """
    config = parse_config(upgraded_config_file(values))
    refuse_hidden(values)
    given = {key for key, value in dotted(asdict(config)).items() if value != AUTO}
    _fill(config, {"algo.mask_actions": True, "algo.normalize_images": True})
    source, training_source, spaces = sources_for(config)
    check_leave_out(config.env.leave_out, spaces[0])
    codec = CodecRules.of(config.algo, config.env.leave_out).codec(*spaces)
    if not config.run.resume:  # A checkpoint may name the parts, so a resumed run is checked when it opens.
        refuse_unread(codec)
    if _reaches_into_envs(config, source):
        _fill(config, {"env.native_vector": False})
    _fill(config, source.family.defaults)
    _fill(config, {"env.frame_stack": DEFAULTS["env.frame_stack"]})
    task = codec.task(config.env.frame_stack)
    members = list(task.members.values()) or [task]
    for member in members:
        _check_actions(config, member)
    if isinstance(codec, GameCodec):
        check_for_game(config, is_team=bool(task.members))

    defaults = config.algo.defaults(members[0])
    if not config.actors.count:
        _fill(config, OFFLINE_DEFAULTS)
        if isinstance(config.algo, CloningConfig) and config.algo.cloning_weight is None:
            config.algo.cloning_weight = 1.0
    _fill(config, defaults)
    _fill(config, {"algo.precise_observations": config.algo.normalize_observations})
    task = make_task(config, CodecRules.of(config.algo, config.env.leave_out).codec(*spaces))
    _fill(config, {**DEFAULTS, "replay.compress": bool(task.images)})
    if "actors.envs" not in given:
        config.actors.envs = math.ceil(config.actors.envs / task.agents)
    if "replay.capacity" in given and "replay.warmup" not in given:
        config.replay.warmup = min(config.replay.warmup, config.replay.capacity)
    if unset := [key for key, value in dotted(asdict(config.algo), "algo.").items() if value == AUTO]:
        raise UsageError(f"{unset[0]} has no default in {config.algo.name}. Give it a value.")
    check_sources_of_data(config)
    data_path_for(config, task).choose_sizes(given | ({"actors.rollout"} & defaults.keys()))
    config.algo.check()
    data_path_for(config, task).check()
    if config.run.target_return is not None and config.eval.every is None:
        raise UsageError("run.target_return needs evaluations. Set eval.every, or run.target_return=null.")
    plan = Plan(config, source, training_source, spaces, task, frozenset(given))
    _check_envs(plan)
    if config.algo.encoder or config.algo.convolutions:
        # Building the policy here refuses a network that does not fit before Ray starts.
        policy_for(config.algo, task)
    if isinstance(config.algo.lr, list) and ":" in config.algo.name:
        _check_takes_schedule(plan)
    return plan


def _reaches_into_envs(config: Config, source: EnvSource) -> bool:
    env = config.env
    if AddedMask in source.wrappers:
        return True
    return bool(env.wrappers or env.training_wrappers or env.curriculum or config.replay.hindsight)


def _check_takes_schedule(plan: Plan) -> None:
    try:
        plan.config.algo.make_learner(next(iter(plan.task.members.values()), plan.task), 0, "cpu")
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{plan.config.algo.name} cannot take a schedule in algo.lr ({error}). "
            "Give it a number, or have the learner pass algo.lr to kit.Adam as it is."
        ) from error


def _check_envs(plan: Plan) -> None:
    def differs(source: EnvSource, key: str = "env.kwargs") -> bool:
        return make_task(plan.config, plan.rules.codec(*source.spaces(key))) != plan.task

    env = plan.config.env
    if env.native_vector and plan.source.spec.vector_entry_point is None:
        raise UsageError(f"{env.id} has no vector implementation. Set env.native_vector=false.")
    if env.native_vector and plan.source.family is ATARI:
        raise UsageError("Atari's preprocessing needs ordinary environments. Set env.native_vector=false.")
    if env.native_vector and _reaches_into_envs(plan.config, plan.source):
        raise UsageError(
            "Wrappers, masks in info, env.curriculum and replay.hindsight need ordinary environments. "
            "Set env.native_vector=false."
        )
    if env.curriculum or plan.config.replay.hindsight:
        with plan.training_source.make() as example:
            observation, _ = Curriculum(env.curriculum).wrap(example).reset(seed=0)
            if plan.config.replay.hindsight:
                GoalRules(example, plan.task).check(observation)
    if env.training_wrappers and differs(plan.training_source):
        raise UsageError("env.training_wrappers change the observations or actions. Use env.wrappers.")
    if env.eval_kwargs and differs(plan.source.with_kwargs(env.eval_kwargs), "env.eval_kwargs"):
        raise UsageError("env.eval_kwargs change the observations or actions. Move them to env.kwargs.")


def _fill(config: Config, defaults: dict[str, Any]) -> None:
    current = dotted(asdict(config))
    for key, value in defaults.items():
        if key not in current:
            raise UsageError(
                f"The defaults of {config.algo.name} name '{key}', which is not a setting. Correct it."
            )
        if current[key] == AUTO:
            group, name = key.split(".")
            setattr(getattr(config, group), name, value)


def _check_actions(config: Config, task: Task) -> None:
    kind = task.action_kind
    if kind not in config.algo.action_kinds:
        suitable = [
            f"algo={name}" for name, algo in sorted(algorithms().items()) if kind in algo.action_kinds
        ]
        raise UsageError(
            f"{config.env.id} has {kind} actions, which {config.algo.name} cannot take. "
            f"Use {' or '.join(suitable)}."
        )
