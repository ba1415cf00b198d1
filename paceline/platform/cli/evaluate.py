"""`paceline eval`: plays a checkpoint without Ray."""

import argparse
import json
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from paceline.actors.evaluation import SeededEpisodes
from paceline.core.errors import UsageError
from paceline.core.reports import CUT_EPISODES, count_cut, describe_cut, format_return, mean_stats
from paceline.envs.families import TORCS
from paceline.envs.video import RecordFirstEpisode, rendering_arguments
from paceline.platform.cli.arguments import Parser, add_run, at_least
from paceline.platform.cli.baseline import compare, describe_baseline
from paceline.platform.cli.controllers import find_controller
from paceline.platform.cli.outputs import check_output
from paceline.platform.cli.race_report import RaceLog, describe_races, report_races
from paceline.platform.config.extras import require_extra
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.deploy.saved_policy import CODE_KEYS, Which, load_plan
from paceline.platform.runtimes.assembly import evaluation_factory
from paceline.platform.runtimes.resources import limit_threads

TORCS_EVAL_KWARGS = {"laps": 3, "time_limit": None}


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline eval", description="Play a run's checkpoint.")
    add_run(parser, "such as env.kwargs.track=michigan")
    parser.add_argument("--episodes", type=at_least(1), help="default: the run's eval.episodes")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument("--stochastic", action="store_true", help="sample actions, not the best ones")
    parser.add_argument("--baseline", metavar="MODULE:FUNCTION", help="compare with your own controller")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--video", type=Path, metavar="FILE", help="record the first episode")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="TORCS: draw the racing line")
    arguments = parser.parse_intermixed_args(argv)
    for flag, package in {"video": "imageio_ffmpeg", "plot": "matplotlib"}.items():
        if path := getattr(arguments, flag):
            require_extra("video", package, f"--{flag}")
            check_output(path, f"--{flag}")

    with redirect_stdout(sys.stderr):  # An environment that prints must not spoil the JSON.
        result = _play(arguments)
    if arguments.json:
        print(json.dumps(result))
        return
    returns = result["returns"]
    low, high = format_return(min(returns)), format_return(max(returns))
    spread = f" over {len(returns)} episodes (from {low} to {high})"
    print(f"Mean return {format_return(result['mean_return'])}{spread if len(returns) > 1 else ''}")
    if "baseline" in result:
        print(describe_baseline(result["baseline"]))
    for name, value in result["stats"].items():
        theirs = result.get("baseline", {}).get("stats", {}).get(name)
        print(
            f"  {name}: {format_return(value)}"
            + ("" if theirs is None else f" (baseline {format_return(theirs)})")
        )
    if "lap_times" in result:
        print(describe_races(result))


def _play(arguments: argparse.Namespace) -> dict[str, Any]:
    given = parse_overrides(arguments.overrides, ("env.", "eval.", *CODE_KEYS))
    plan, weights = load_plan(arguments.run_dir, Which(arguments.best, arguments.checkpoint), given)
    plan.config.eval.stochastic |= arguments.stochastic
    baseline = arguments.baseline and find_controller(arguments.baseline, "--baseline")
    if baseline:
        plan.single_codec("--baseline")
    limit_threads(1)
    is_torcs, episodes = plan.source.family is TORCS, arguments.episodes or plan.config.eval.episodes
    if arguments.plot and not is_torcs:
        raise UsageError(f"--plot draws a TORCS racing line, and this run is on {plan.config.env.id}.")
    if is_torcs:
        plan.config.env.eval_kwargs = TORCS_EVAL_KWARGS | plan.config.env.eval_kwargs
    rendering = rendering_arguments() if arguments.video else {}
    if rendering:
        plan.source.with_kwargs(rendering).spaces()
    factory = evaluation_factory(plan)
    with ExitStack() as stack:
        envs = _open(stack, factory.make_envs(episodes, **rendering))
        if arguments.video:
            envs[0] = stack.enter_context(RecordFirstEpisode(envs[0], arguments.video))
        logs = [RaceLog(env) for env in envs] if is_torcs else []
        played = factory.make_evaluation([*logs] or envs, weights, episodes, arguments.seed).play() or []
        returns = [episode.score for episode in played]
        result = {"returns": returns, "mean_return": fmean(returns), "stats": mean_stats(played)}
        result |= report_races(logs, episodes, arguments.plot) if logs else {}
    if baseline:
        with ExitStack() as stack:  # New environments have nothing left over from the policy's episodes.
            envs = _open(stack, factory.make_envs(episodes))
            result["baseline"] = compare(played, baseline, envs, arguments.seed)
    if cut := count_cut(played):
        print(f"Warning: {describe_cut(cut, episodes, plan.config.eval.max_steps)}.")
        result[CUT_EPISODES] = cut
    return result


def _open(stack: ExitStack, envs: list[gym.Env]) -> list[gym.Env]:
    return [stack.enter_context(SeededEpisodes(env)) for env in envs]
