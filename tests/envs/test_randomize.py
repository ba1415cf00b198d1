"""`env.randomize` draws attributes for each training episode, and for no evaluation."""

import numpy as np
import pytest

from paceline.envs.curriculum import Curriculum
from tests.support.commands import rows, train
from tests.support.own_problems import Dial

DIAL = "env.id=tests.support.own_problems:Dial"


def draws(seed, episodes=200):
    env, found = Curriculum({}, {"level": [2, 3], "size": [1, 3]}).wrap(Dial()), []
    for episode in range(episodes):
        first, _ = env.reset(seed=None if episode else seed)
        found.append((env.unwrapped.level, env.unwrapped.size, first[0]))
    return found


def test_the_draws_cover_their_ranges_follow_the_seed_and_leave_the_environments_stream_alone():
    levels, sizes, firsts = zip(*draws(0), strict=True)
    assert len(set(levels)) == 200 and 2 <= min(levels) < 2.05 and 2.95 < max(levels) < 3
    assert set(sizes) == {1, 2, 3} and {type(size) for size in sizes} == {int}
    assert draws(0, 3) == draws(0)[:3] != draws(1, 3)
    assert firsts[0] == Dial().reset(seed=0)[0][0]


def test_training_is_randomized_and_resumes_exactly(tmp_path):
    settings = DIAL, "env.randomize={level:[10,20]}", "actors.rollout=3", "eval.every=1000"
    assert train(tmp_path / "whole", *settings, "run.steps=300") == 0
    for steps in (150, 300):
        assert train(tmp_path / "halves", *settings, f"run.steps={steps}", "run.resume=true") == 0
    episodes = rows(tmp_path / "whole", "episodes")
    returns = np.array([episode["return"] for episode in episodes])
    assert episodes == rows(tmp_path / "halves", "episodes")
    assert len(set(returns)) == len(returns) and returns.min() >= 40 and returns.max() <= 84
    assert [row["eval/level"] for row in rows(tmp_path / "whole") if "eval/level" in row] == [0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["env.randomize={levle:[0,1]}"], "env.randomize names 'levle', which the environment does not have"),
        (["env.randomize={level:[2,1]}"], "runs from 2 down to 1. Give [1, 2]."),
        (["env.randomize={level:[1]}"], "env.randomize.level=[1] is not allowed"),
        (["env.randomize={level:[0,1]}", "env.curriculum={level:1}"], "both set 'level'"),
    ],
)
def test_bad_ranges_are_refused(tmp_path, capsys, settings, words):
    assert train(tmp_path / "run", DIAL, *settings) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "run").exists()
