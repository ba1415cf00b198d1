"""Completes the settings from the algorithm, the environment and an earlier run, into a frozen plan."""

import math
from dataclasses import asdict, replace
from typing import Any

from paceline.core.algorithm import Resources
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged
from paceline.core.settings import AUTO
from paceline.core.task import MASK, Task
from paceline.core.teams import policy_for
from paceline.envs.actions import unbounded_error
from paceline.envs.codecs import CodecRules, arranged_like
from paceline.envs.curriculum import Curriculum
from paceline.envs.goals import GoalRules
from paceline.envs.source import EnvSource, Findings, source_for
from paceline.envs.wrappers import AddedMask
from paceline.learners.common.builtin_config import CloningConfig
from paceline.platform.config.schema import AUTO_ALGORITHM, DEFAULTS, Config, algorithms
from paceline.platform.config.secrets import refuse_hidden
from paceline.platform.config.validation import parse_config
from paceline.platform.data_paths.colocated import colocated_defaults, count_simulators, usual_copies
from paceline.platform.planning.auto import plan_with_choice
from paceline.platform.planning.devices import expects_gpu
from paceline.platform.planning.environments import sources_for
from paceline.platform.planning.left_out import (
    check_critic_only,
    check_named_parts,
    refuse_unread,
    usual_critic_only,
)
from paceline.platform.planning.pairings import FEED_FORWARD, Unsuitable, check_pairings, refuse_pair_among
from paceline.platform.planning.plan import Plan, make_task
from paceline.platform.planning.rivals import has_two_rivals, self_play_defaults
from paceline.platform.planning.stored_settings import UNSET, Stored
from paceline.platform.storage.migrations import upgraded_config_file

OFFLINE_DEFAULTS = {"run.steps": None, "run.updates": 50_000}
NOTHING_STORED = Stored()


class _Draft:
    """A config whose automatic settings are being filled in. The first default for a key wins."""

    def __init__(self, config: Config, stored: Stored) -> None:
        self.config, values = config, dotted(asdict(config))
        self.given = frozenset(key for key, value in values.items() if value != AUTO)
        self.usual: dict[str, Any] = {}
        for key, value in stored.settings.items() if stored.algorithm in (None, config.algo.name) else ():
            if key in values and values[key] == UNSET.get(key, AUTO):
                self._set(key, self.usual.setdefault(key, value))

    def fill(self, defaults: dict[str, Any]) -> None:
        current = dotted(asdict(self.config))
        for key, value in defaults.items():
            if key not in current:
                raise UsageError(
                    f"The defaults of {self.config.algo.name} name '{key}', which is not a setting. "
                    "Correct it."
                )
            self.usual.setdefault(key, value)
            if current[key] == UNSET.get(key, AUTO):
                self._set(key, value)

    def _set(self, key: str, value: object) -> None:
        group, name = key.split(".")
        setattr(getattr(self.config, group), name, value)


def resolve(given: dict[str, Any], stored: Stored = NOTHING_STORED) -> Plan:
    """Returns the complete plan for these settings, or raises `UsageError` for bad input.

    It changes neither argument, and starts nothing but a few environments, which it closes again.
    """
    try:
        return _with_algorithm(given, stored)
    except Unsuitable as refusal:
        features = (refusal.row.first, refusal.row.second) if refusal.row else ()
        if "colocation" not in features or preferring_actors(given) is given:
            raise
    return replace(_with_algorithm(preferring_actors(given), stored), values=given)


def preferring_actors(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings with `actors.colocate` off, unless the user has chosen it."""
    is_chosen = dotted(given).get("actors.colocate", AUTO) != AUTO
    return given if is_chosen else merged(given, {"actors": {"colocate": False}})


def _with_algorithm(given: dict[str, Any], stored: Stored) -> Plan:
    if dotted(given).get("algo.recurrent"):
        refuse_pair_among(FEED_FORWARD.get(str(dotted(given).get("algo.name")), ""), "recurrence")
    config = parse_config(values := upgraded_config_file(given))
    refuse_hidden(given)
    if config.algo.name != AUTO_ALGORITHM:
        return _complete(given, config, stored)
    # A simulator may be slow to build, so all the algorithms that are tried get the same spaces.
    found, earlier = source_for(config.env).examine(), stored.resumed.get("algo.name", stored.algorithm or "")
    return plan_with_choice(
        values, found.spaces[1], earlier, lambda named: _complete(named, parse_config(named), stored, found)
    )


def _complete(given: dict[str, Any], config: Config, stored: Stored, found: Findings | None = None) -> Plan:
    draft, algo, env = _Draft(config, stored), config.algo, config.env
    draft.fill({"algo.mask_actions": True, "algo.normalize_images": True})
    env.totals = [*env.totals, *(name for name in algo.costs if name not in env.totals)]
    source, training_source, spaces = sources_for(config, found=found)
    spaces = arranged_like(spaces, (stored.spaces[0], stored.spaces[1])) if stored.spaces else spaces
    check_named_parts("env.leave_out", env.leave_out, spaces[0])
    draft.fill({"algo.critic_only": usual_critic_only(spaces[0], env.leave_out, stored.critic_only)})
    check_critic_only(algo.critic_only, spaces[0])
    codec = CodecRules.of(algo, env.leave_out).codec(*spaces)
    if not config.run.resume:  # A checkpoint may name the parts, so a resumed run is checked when it opens.
        refuse_unread(codec)
    if source.batched:
        env.native_vector = True
        if source.batched.fixed_count:
            draft.fill({"actors.envs": source.batched.fixed_count})
            draft.given |= {"actors.envs"}
    if AddedMask in training_source.wrappers or _reaches_into_envs(config):
        draft.fill({"env.native_vector": False})
    draft.fill({"actors.colocate": bool(source.batched and source.batched.place.on_gpu)})
    if config.actors.colocate:
        draft.fill({"env.native_vector": source.can_batch, "actors.envs": usual_copies(config)})
    draft.fill(source.family.defaults)
    draft.fill({"env.frame_stack": DEFAULTS["env.frame_stack"]})
    task = codec.task(env.frame_stack)
    draft.fill({"algo.self_play": algo.self_play == AUTO and has_two_rivals(source, codec)})
    if algo.self_play:
        draft.fill(self_play_defaults(algo, task))
    members = list(task.members.values()) or [task]
    for member in members:
        if member.unbounded and not source.batched:
            raise unbounded_error(spaces[1])
        _check_actions(config, member)

    defaults = algo.defaults(members[0])
    if not config.actors.count:
        draft.fill(OFFLINE_DEFAULTS)
        if isinstance(algo, CloningConfig) and algo.cloning_weight is None:
            algo.cloning_weight = 1.0
    sized = algo.defaults_for(members[0], _resources(config, DEFAULTS | defaults))
    kept = stored.resumed if stored.resumed.get("algo.name") == algo.name else {}
    draft.fill({key: kept.get(key, value) for key, value in sized.items()})
    if config.actors.colocate:
        draft.fill(colocated_defaults(config, task, DEFAULTS | defaults))
    draft.fill(defaults)
    draft.fill({"algo.precise_observations": algo.normalize_observations})
    task = make_task(config, CodecRules.of(algo, env.leave_out).codec(*spaces))
    draft.fill({**DEFAULTS, "replay.compress": bool(task.images)})
    if "actors.envs" not in draft.given:
        config.actors.envs = math.ceil(config.actors.envs / task.agents)
    if unset := [key for key, value in dotted(asdict(algo), "algo.").items() if value == AUTO]:
        raise UsageError(f"{unset[0]} has no default in {algo.name}. Give it a value.")
    plan = Plan(
        config, source, training_source, spaces, task, draft.given, stored.resumes, given, draft.usual
    )
    check_pairings(plan)
    plan.data_path.choose_sizes(draft.given | ({"actors.rollout"} & defaults.keys()))
    algo.check()
    plan.data_path.check()
    _check_envs(plan)
    _check_own_code(plan)
    config.freeze()
    return plan


def _resources(config: Config, defaults: dict[str, Any]) -> Resources:
    envs = defaults["actors.envs"] if config.actors.envs == AUTO else config.actors.envs
    vectors = count_simulators(config) if config.actors.colocate else config.actors.count
    return Resources(expects_gpu(config.learner.device), vectors * envs)


def _reaches_into_envs(config: Config) -> bool:
    env = config.env
    return bool(
        env.wrappers or env.training_wrappers or env.curriculum or env.randomize or config.replay.hindsight
    )


def _check_own_code(plan: Plan) -> None:
    """Builds what the user has shaped, so that a network which does not fit is refused before Ray starts."""
    algo = plan.config.algo
    if algo.encoder or algo.convolutions != plan.usual.get("algo.convolutions") or ":" in algo.name:
        policy_for(algo, plan.task)
    try:
        if isinstance(algo.lr, list) and ":" in algo.name:
            algo.make_learner(next(iter(plan.task.members.values()), plan.task), 0, "cpu")
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{algo.name} cannot take a schedule in algo.lr ({error}). "
            "Give it a number, or have the learner pass algo.lr to kit.Adam as it is."
        ) from error


def _check_envs(plan: Plan) -> None:
    def differs(source: EnvSource, key: str = "env.kwargs") -> bool:
        return make_task(plan.config, plan.rules.codec(*source.spaces(key))) != plan.task

    env = plan.config.env
    if env.native_vector and not plan.source.can_batch:
        raise UsageError(f"{env.id} has no vector implementation. Set env.native_vector=false.")
    if env.curriculum or env.randomize or plan.config.replay.hindsight:
        with plan.training_source.make() as example:
            observation, _ = Curriculum.of(env).wrap(example).reset(seed=0)
            if plan.config.replay.hindsight:
                GoalRules(example, plan.task).check(observation)
    if env.training_wrappers and differs(plan.training_source):
        raise UsageError("env.training_wrappers change the observations or actions. Use env.wrappers.")
    if env.eval_kwargs and differs(plan.source.with_kwargs(env.eval_kwargs), "env.eval_kwargs"):
        raise UsageError("env.eval_kwargs change the observations or actions. Move them to env.kwargs.")


def _check_actions(config: Config, task: Task) -> None:
    kind = task.action_kind
    if MASK in task.fields and config.algo.action_kinds == ("continuous",):
        refuse_pair_among("continuous-control algorithm", "action mask")
    if kind not in config.algo.action_kinds:
        suitable = [
            f"algo={name}" for name, algo in sorted(algorithms().items()) if kind in algo.action_kinds
        ]
        raise Unsuitable(
            f"{config.env.id} has {kind} actions, which {config.algo.name} cannot take. "
            f"Use {' or '.join(suitable)}."
        )
