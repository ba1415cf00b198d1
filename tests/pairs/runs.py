"""Trains on the quiz with some features, until the run has learned it."""

import json
from pathlib import Path
from statistics import fmean

import paceline
from paceline.core.nesting import dotted
from paceline.platform.cli import main
from tests.pairs.features import FEATURES, QUIZ
from tests.support.commands import rows

COMMON = {
    "runtime": "inline",
    "env.id": f"{QUIZ}:Quiz",
    "algo.gamma": 0.2,
    "algo.hidden": [64, 64],
    "actors": {"count": 1, "envs": 16, "rollout": 4},
    "eval": {"every": 512, "episodes": 64},
}
TAUGHT_OTHERWISE = ["goal", "data", "cost"]
WINDOW, SLACK = 48, 0.1
"""Actors have learned the quiz when so many episodes in a row miss its value by so little on average."""


def settings_for(names, left_out=None):
    """Returns a run's settings. A feature that is `left_out` still has its task and its question."""
    settings, clues = dotted(COMMON), ["cue"]
    for name in names:
        feature = FEATURES[name]
        settings |= feature.task | ({} if name == left_out else feature.settings)
        clues += [feature.clue] if feature.clue else []
    withheld = [clue for clue in TAUGHT_OTHERWISE if clue in clues]
    return settings | {
        "env.kwargs.clues": clues,
        "env.kwargs.withheld": withheld,
        "env.eval_kwargs.withheld": [],
    }


def as_arguments(settings):
    """Returns settings as the command line takes them."""
    flat = dotted(settings).items()
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in flat]


def best_return(settings):
    return len(settings["env.kwargs.clues"])


def misses(settings, episodes):
    return [abs(best_return(settings) - episode["return"]) for episode in episodes]


def record(settings):
    """Records guesses that are paid truly. They get no goal either, which hindsight alone must supply."""
    env = {key: value for key, value in settings.items() if key.startswith(("env.kwargs", "env.wrappers"))}
    env |= {"env.id": f"{QUIZ}:Quiz", "env.kwargs.withheld": ["goal"]}
    guesser = f"{QUIZ}:{'turn' if settings.get('env.kwargs.continuous') else 'choose'}"
    assert (
        main(["record", guesser, *as_arguments(env), "--episodes=100", "--out", settings["data.path"]]) == 0
    )


def train_until_learned(settings):
    """Returns the result and the new episodes, once an evaluation is perfect and the actors nearly are."""
    folder, learned = Path(settings["run.dir"]), []
    earlier = len(rows(folder, "episodes"))

    def has_learned(row):
        if row.get("eval/return", 0) > best_return(settings) - 1e-6:
            latest = rows(folder, "episodes")[earlier:][-WINDOW:]
            if len(latest) == WINDOW and fmean(misses(settings, latest)) < SLACK:
                learned.append(row)
        return bool(learned)

    result = paceline.train(None, settings, callbacks=[has_learned])
    episodes = rows(folder, "episodes")[earlier:]
    assert learned, (
        f"Of {best_return(settings)}, the best policy returns {result.eval_return}, and the actors miss "
        f"{fmean(misses(settings, episodes[-WINDOW:]))}."
    )
    return result, episodes
