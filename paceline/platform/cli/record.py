"""`paceline record`: plays a run, a user's function or a TORCS robot, and writes a Minari dataset."""

import argparse
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from paceline.actors.evaluation import EvaluationLimit
from paceline.actors.recorded import Controller, Recording, find_unusable, play
from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.reports import Episode, count_cut, describe_cut, format_return
from paceline.core.seeding import derive_seed
from paceline.core.settings import AUTO
from paceline.core.teams import policy_for
from paceline.envs.columns import WHOLE
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.nested_spaces import KeyPath, SetSpace, leaves, path_name
from paceline.envs.source import EnvSource, source_for
from paceline.envs.spaces import Codec, Reading
from paceline.envs.wrappers import own_observation
from paceline.platform.cli.arguments import Parser, add_choice_of_policy, at_least
from paceline.platform.cli.controllers import find_controller
from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.config.extras import require_extra
from paceline.platform.config.overrides import check_allowed, parse_overrides
from paceline.platform.config.schema import DEFAULTS
from paceline.platform.config.validation import parse_config
from paceline.platform.datasets.writing import DatasetWriter, check_destination
from paceline.platform.deploy.saved_policy import CODE_KEYS, SavedPolicy, Which, open_run
from paceline.platform.planning.environments import sources_for
from paceline.platform.planning.pairings import check_pairings, refuse_pair_among
from paceline.platform.runtimes.resources import limit_threads
from paceline.platform.storage.remote import is_remote
from paceline.platform.training.signals import StopRequest

ENV_KEYS = ("env.", "eval.max_steps")
MakeController = Callable[[gym.Env], Controller]


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline record", description="Play episodes, and write them as a Minari dataset.")
    parser.add_argument("source", help="a run's folder, module:function, or a TORCS robot such as berniw")
    parser.add_argument(
        "overrides", nargs="*", default=[], help="the environment, such as env.id=my_sim:Plant"
    )
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--episodes", type=at_least(1), default=10, help="default: 10")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument(
        "--stochastic", action="store_true", help="for a run: sample actions, not the best ones"
    )
    add_choice_of_policy(parser)
    arguments = parser.parse_intermixed_args(argv)
    require_extra("data", "minari", "paceline record")
    if is_remote(arguments.out):
        raise UsageError("--out must be a local folder. Record there, and copy the dataset afterwards.")
    arguments.out = Path(arguments.out).expanduser()
    check_destination(arguments.out)

    is_run = is_remote(arguments.source) or (Path(arguments.source).expanduser() / "checkpoints").is_dir()
    source, make_control, max_steps = _run(arguments) if is_run else _function_or_robot(arguments)
    if isinstance((spaces := source.spaces())[0], AgentSpaces):
        raise UsageError("paceline record needs an environment with one agent, and this one has several.")
    left_out = tuple(path_name(path, WHOLE) for path in _sets_in(spaces[0]))  # Any other set was refused.
    codec, played = Codec(*spaces, reading=Reading(left_out, masks=False)), list[Episode]()
    writer = DatasetWriter(arguments.out, *spaces, Path(arguments.source).name)
    with StopRequest() as stop:
        try:
            with EvaluationLimit(source.make(), max_steps) as env, writer:
                control = make_control(env)
                for number in range(arguments.episodes):
                    with stop.interrupting(grace=0):
                        recording, episode = _play(env, codec, control, arguments.seed, number)
                    writer.add(recording)
                    played.append(episode)
        finally:
            with suppress(OSError):  # The terminal may have been closed.
                _report(played, arguments, max_steps)
            if stop.signal_number:  # The same signal may have ended a simulator, whose error is then no news.
                raise Stopped(stop.signal_number)


def _play(
    env: gym.Env, codec: Codec, control: Controller, seed: int, number: int
) -> tuple[Recording, Episode]:
    try:
        recording, episode = play(env, codec, control, derive_seed(seed, "record", number))
    except (UsageError, RunError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise RunError(
            f"The environment raised {error!r} in episode {number + 1}, at {place.filename}, "
            f"line {place.lineno}."
        ) from error
    if name := find_unusable(recording, codec):
        raise RunError(f"Episode {number + 1} gave a NaN or an infinity in its {name}. Fix the environment.")
    return recording, episode


def _report(played: list[Episode], arguments: argparse.Namespace, max_steps: int) -> None:
    if not played:
        return
    if cut := count_cut(played):
        print(f"Warning: {describe_cut(cut, len(played), max_steps).replace('evaluation ', '')}.")
    count = f"{len(played):,}" + (f" of {arguments.episodes:,}" if len(played) < arguments.episodes else "")
    print(
        f"Wrote {count} episodes and {sum(episode.length for episode in played):,} steps to "
        f"{arguments.out}. Mean return {format_return(fmean(episode.score for episode in played))}",
        flush=True,
    )


def _run(arguments: argparse.Namespace) -> tuple[EnvSource, MakeController, int]:
    given = parse_overrides(arguments.overrides, (*ENV_KEYS, *CODE_KEYS))
    run = open_run(arguments.source, Which(arguments.best, arguments.checkpoint), given, with_env=True)
    plan = run.plan(given)
    print(run.describe(), file=sys.stderr)
    check_pairings(plan, "paceline record")
    codec = plan.rules.agent_codec(*plan.spaces)
    limit_threads(1)
    policy = policy_for(plan.config.algo, plan.task)
    policy.load(run.weights)
    agent = SavedPolicy(policy, codec, plan.task, plan.config.algo.clips_inputs).agent(arguments.seed)

    def control(observation: Any, reward: float | None) -> Any:
        if reward is None:
            agent.reset()
        return agent.act(observation, reward=reward, stochastic=arguments.stochastic)

    return sources_for(plan.config, keep_unshaped=True)[1], lambda _: control, plan.config.eval.max_steps


def _function_or_robot(arguments: argparse.Namespace) -> tuple[EnvSource, MakeController, int]:
    name, overrides = arguments.source, arguments.overrides
    keys = [override.lstrip("+").partition("=")[0] for override in overrides]
    check_allowed(keys, (*ENV_KEYS, "env", "experiment"))
    is_robot, names_env = ":" not in name, not {"env", "env.id", "experiment"}.isdisjoint(keys)
    if not (is_robot or names_env):
        raise UsageError(f"Say which environment {name} controls, as in env.id=CartPole-v1.")
    command = parse_command_line(overrides if names_env else ["env=torcs", *overrides])
    config = parse_config(plain_values(compose(command, command.overrides)))
    for group in {"env.curriculum", "env.randomize"} & {".".join(key.split(".")[:2]) for key in keys}:
        raise UsageError(f"{group} moves with training, and not while recording. Use env.kwargs.")
    family = source_for(config.env).family
    coach = family.coach_keyword if is_robot else None
    if is_robot and (not coach or not name.replace(" ", "").isalnum() or Path(name).exists()):
        raise UsageError(
            f"'{name}' has no checkpoint. Give a run's folder, module:function, or a TORCS robot."
        )
    if arguments.best is not None or arguments.stochastic or arguments.checkpoint is not None:
        raise UsageError("--best, --latest, --checkpoint and --stochastic are for a run. Leave them out.")
    usual_steps = (DEFAULTS | family.defaults)["eval.max_steps"]
    max_steps = usual_steps if config.eval.max_steps == AUTO else config.eval.max_steps
    _, source, (observed, _) = sources_for(config, keep_unshaped=True)
    if not all(map(Reading(tuple(config.env.leave_out)).leaves_out, _sets_in(observed))):
        refuse_pair_among("Sequence or Graph", "paceline record")
    if source.batched:
        refuse_pair_among("batched simulator", "paceline record")
    if coach:
        return source.with_kwargs({coach: name}), _coach_of, max_steps
    control = find_controller(name, "SOURCE")
    return source, lambda env: lambda seen, reward: control(own_observation(env, seen), reward), max_steps


def _sets_in(observed: gym.Space) -> list[KeyPath]:
    return [path for path, part in leaves(observed) if isinstance(part, SetSpace)]


def _coach_of(env: gym.Env) -> Controller:
    ask = env.get_wrapper_attr("coach_action")
    return lambda observation, reward: ask()
