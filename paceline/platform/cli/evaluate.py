"""`paceline eval`: plays a run's policy without Ray."""

import argparse
import ctypes
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from paceline.actors.evaluation import episode_shares
from paceline.actors.recorded import Controller, play
from paceline.core.errors import RunError, UsageError
from paceline.core.intervals import mean_interval
from paceline.core.reports import CUT_EPISODES, TOTAL_PREFIX, Episode, count_cut, describe_cut, mean_stats
from paceline.core.seeding import derive_seed
from paceline.envs.spaces import Codec, Reading
from paceline.envs.video import RecordFirstEpisode, rendering_arguments
from paceline.envs.wrappers import own_observation
from paceline.platform.cli.arguments import Parser, add_run, at_least
from paceline.platform.cli.controllers import find_controller
from paceline.platform.cli.eval_text import Result, describe_grid, describe_result
from paceline.platform.cli.grid import combinations
from paceline.platform.cli.opponents import Seater, find_opponent, play_each_seat, seat_results, stored_player
from paceline.platform.cli.outputs import check_output
from paceline.platform.cli.progress import EpisodeProgress
from paceline.platform.config.extras import require_extra
from paceline.platform.deploy.saved_policy import CODE_KEYS, StoredRun, Which, open_run
from paceline.platform.planning.pairings import check_pairings
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import evaluation_factory
from paceline.platform.runtimes.evaluator import GlobalGenerators
from paceline.platform.runtimes.factories import EvaluationFactory
from paceline.platform.runtimes.resources import limit_threads

SLICE_SECONDS = 0.2
NO_FINITE_REWARD = "The baseline's episode gave a NaN or infinite reward. Fix the environment."


def main(argv: list[str]) -> None:
    arguments = _parse(argv)
    grid = combinations(arguments.overrides, ("env.", "eval.", *CODE_KEYS), arguments.multirun)
    run = open_run(arguments.run_dir, Which(arguments.best, arguments.checkpoint), grid[0].given, True)
    results: list[Result] = []
    try:
        with _output_to_stderr():
            # A typo in the last value should not wait for the first evaluation.
            factories = [_factory(run.plan(given), arguments) for given, _ in grid]
            player = _Player(arguments, run, grid[0].given)
            for number, (factory, (_, varied)) in enumerate(zip(factories, grid, strict=True), 1):
                result = {"settings": varied} if arguments.multirun else {}
                result |= player.evaluate(factory, f", row {number} of {len(grid)}" * (len(grid) > 1))
                results.append(result | {"weights": {"kind": run.kind, "step": run.step}})
    finally:  # The rows that a grid has finished outlast a failure or Ctrl-C.
        if results:
            print(run.describe(), file=sys.stderr if arguments.json else sys.stdout)
            print(_as_output(results, arguments, factories[0]))


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(prog="paceline eval", description="Play a run's chosen policy, and score it.")
    add_run(parser, "such as env.kwargs.track=michigan")
    parser.add_argument("--episodes", type=at_least(1), help="default: the run's eval.episodes")
    parser.add_argument("--seed", type=at_least(0), default=0)
    parser.add_argument("--stochastic", action="store_true", help="sample actions, not the best ones")
    parser.add_argument("--baseline", metavar="MODULE:NAME", help="compare with your own controller")
    parser.add_argument(
        "--opponent",
        metavar="random|MODULE:NAME|RUN",
        help="play --episodes games in each seat against this player, and count wins, draws and losses",
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="evaluate each combination of values, as in KEY=1,2,3"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, or with -m a list")
    parser.add_argument("--video", type=Path, metavar="FILE", help="record the first episode")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="TORCS: draw the racing line")
    arguments = parser.parse_intermixed_args(argv)
    for flag, package in {"video": "imageio_ffmpeg", "plot": "matplotlib"}.items():
        if path := getattr(arguments, flag):
            if arguments.multirun:
                raise UsageError(f"--{flag} writes one file, and -m plays many settings. Leave one out.")
            require_extra("video", package, f"--{flag}")
            check_output(path, f"--{flag}")
    return arguments


def _factory(plan: Plan, arguments: argparse.Namespace) -> EvaluationFactory:
    """Returns the plan's evaluation as the command's flags change it, and refuses those that do not suit."""
    factory, config, family = evaluation_factory(plan), plan.config, plan.source.family
    check_pairings(plan, "paceline eval")
    if arguments.baseline:
        check_pairings(plan, "eval --baseline")
    if arguments.opponent:
        check_pairings(plan, "eval --opponent")
    if arguments.plot and not family.reporter:
        raise UsageError(f"--plot has nothing to draw for {config.env.id}. Leave it out.")
    if arguments.video:
        check_pairings(plan, "eval --video")
        plan.source.with_kwargs(rendering_arguments()).spaces()
    settings = replace(
        config.eval,
        stochastic=arguments.stochastic or config.eval.stochastic,
        episodes=arguments.episodes or config.eval.episodes,
    )
    source = factory.source.with_kwargs({**family.trial_kwargs, **config.env.eval_kwargs})
    return replace(factory, settings=settings, source=source)


def _as_output(results: list[Result], arguments: argparse.Namespace, factory: EvaluationFactory) -> str:
    if arguments.json:
        return json.dumps(results if arguments.multirun else results[0])
    if arguments.multirun:
        return describe_grid(results)
    reporter = factory.source.family.reporter
    return describe_result(results[0]) + (f"\n{reporter.describe(results[0])}" if reporter else "")


class _Player:
    """Plays the policy, and then any baseline on the same starts.

    Training derives its seeds by other paths, so these starts are not those that chose the policy.
    """

    def __init__(self, arguments: argparse.Namespace, run: StoredRun, given: dict[str, Any]) -> None:
        self._arguments, self._run, self._given = arguments, run, given
        self._baseline = find_controller(arguments.baseline, "--baseline") if arguments.baseline else None
        self._opponent = (
            find_opponent(arguments.opponent, arguments.stochastic) if arguments.opponent else None
        )
        self._progress = EpisodeProgress()
        limit_threads(1)

    def evaluate(self, factory: EvaluationFactory, row: str) -> Result:
        """`row` ends the players' names in messages."""
        if self._opponent:
            return self._play_against(self._opponent, factory, f"Policy{row}")
        result = self._play_policy(factory, f"Policy{row}")
        if self._baseline:
            theirs = self._play_baseline(self._baseline, factory, f"Baseline{row}")
            gains = [a - b for a, b in zip(result["returns"], theirs["returns"], strict=True)]
            result["baseline"] = theirs | {"difference": fmean(gains), "interval": mean_interval(gains)}
        return result

    def _play_policy(self, factory: EvaluationFactory, name: str) -> Result:
        arguments, episodes = self._arguments, factory.settings.episodes
        reporter = factory.source.family.reporter
        with ExitStack() as stack:
            stack.callback(self._progress.clear)
            rendering = rendering_arguments() if arguments.video else {}
            envs = [stack.enter_context(env) for env in factory.make_envs(episodes, **rendering)]
            if arguments.video:
                envs[0] = stack.enter_context(RecordFirstEpisode(envs[0], arguments.video))
            envs = list(map(reporter.watch, envs)) if reporter else envs
            evaluation = factory.make_evaluation(envs, self._run.weights, episodes, arguments.seed)
            while (played := evaluation.play(SLICE_SECONDS)) is None:
                self._progress.show(name, *evaluation.progress, episodes)
            more = reporter.report(envs, arguments.plot) if reporter else {}
        if faults := evaluation.faults:
            print(f"Warning: {name}: {faults[0]}, so that episode's return is partial.")
        return _result_of(played, factory, name) | more | ({"nan_steps": len(faults)} if faults else {})

    def _play_against(self, opponent: Seater, factory: EvaluationFactory, name: str) -> Result:
        arguments, episodes, games, steps = self._arguments, factory.settings.episodes, [], 0
        policy = partial(stored_player, self._run, self._given, factory.settings.stochastic)
        with ExitStack() as stack:
            stack.callback(self._progress.clear)
            stack.enter_context(GlobalGenerators(arguments.seed).in_use())  # An opponent may draw from them.
            game = stack.enter_context(
                factory.make_envs(1, **(rendering_arguments() if arguments.video else {}))[0]
            )
            if arguments.video:
                game = stack.enter_context(RecordFirstEpisode(game, arguments.video))
            for played in play_each_seat(game, policy, opponent, episodes, arguments.seed):
                games.append(played)
                steps += played[2].length
                self._progress.show(name, len(games), steps, episodes * factory.task.agents)
        return _result_of([episode for *_, episode in games], factory, name) | {"seats": seat_results(games)}

    def _play_baseline(self, control: Controller, factory: EvaluationFactory, name: str) -> Result:
        """Plays the evaluation's episodes one after another, in the order in which it reports them."""
        episodes, played, steps = factory.settings.episodes, list[Episode](), 0

        def counted(observation: Any, reward: float | None) -> Any:
            nonlocal steps
            self._progress.show(name, len(played), steps := steps + 1, episodes)
            return control(own_observation(envs[0], observation), reward)

        with ExitStack() as stack:  # New environments have nothing left over from the policy's episodes.
            stack.callback(self._progress.clear)
            envs = [stack.enter_context(env) for env in factory.make_envs(episodes)]
            codec = Codec(envs[0].observation_space, envs[0].action_space, reading=Reading(masks=False))
            for index, share in enumerate(episode_shares(episodes, len(envs))):
                for turn in range(share):
                    seed = None if turn else derive_seed(self._arguments.seed, index)
                    played.append(play(envs[index], codec, counted, seed)[1])
                    if not math.isfinite(played[-1].score):
                        raise RunError(NO_FINITE_REWARD)
        return _result_of(played, factory, name)


def _result_of(played: list[Episode], factory: EvaluationFactory, player: str) -> Result:
    """Returns what `--json` says of one player's episodes, and warns of those that were cut short."""
    returns, stats = [episode.score for episode in played], mean_stats(played)
    result = {"returns": returns, "mean_return": fmean(returns), "interval": mean_interval(returns)}
    each = {
        name: [e.stats.get(name, 0.0 if name.startswith(TOTAL_PREFIX) else None) for e in played]
        for name in stats
    }
    if cut := count_cut(played):
        print(f"Warning: {player}: {describe_cut(cut, len(played), factory.settings.max_steps)}.")
    return result | {"stats": stats, "per_episode": each} | ({CUT_EPISODES: cut} if cut else {})


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keeps what a simulator prints out of the results, also if it prints from C or from another process."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(results, 1)
        os.close(results)
