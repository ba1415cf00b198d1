"""Every pair of features gives the quiz's known value wherever a policy acts, or is refused at the start.

By default, few runs hold all the pairs. `--every-pair` gives each its own run, and `--pair-seed` other luck.
"""

import json
from itertools import combinations
from pathlib import Path
from statistics import fmean

import pytest

import paceline
from paceline.platform.cli import main
from tests.pairs import cover, players, runs
from tests.pairs.features import FEATURES
from tests.pairs.quiz import FORBIDDEN, SCRIPTS
from tests.platform.runtimes.ray.conftest import cluster  # noqa: F401
from tests.support.commands import events, rows, summary


def pytest_generate_tests(metafunc):
    if "features" in metafunc.fixturenames:
        every_pair = metafunc.config.getoption("--every-pair")
        chosen = dict.fromkeys(map(cover.alone, cover.ALLOWED)) if every_pair else cover.covering_runs()
        on_ray = "cluster" in metafunc.fixturenames
        metafunc.parametrize("features", [run for run in chosen if ("ray" in run) == on_ray], ids="+".join)


@pytest.fixture
def settings_for(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    own = {"run.dir": str(tmp_path / "run"), "seed": request.config.getoption("--pair-seed")}

    def make(features, left_out=None):
        settings = runs.settings_for(features, left_out) | own
        return settings | ({"data.path": str(tmp_path / "data")} if "data.path" in settings else {})

    return make


def test_inline(features, settings_for, capfd):
    check_values(features, settings_for(features), capfd)


def test_on_ray(features, settings_for, capfd, cluster):  # noqa: F811
    settings = settings_for(features)
    check_values(features, settings, capfd)
    folder = settings["run.dir"]
    assert ("learners train together" in events(folder)) == ("learners" in features)
    assert any("servers/batch_size" in row for row in rows(folder)) == ("central" in features)


def check_values(features, settings, capfd):
    best = pytest.approx(runs.best_return(settings))
    if "dataset" in features:
        runs.record(settings)
    result, episodes = runs.train_until_learned(settings)
    assert min(episode["return"] for episode in episodes) > FORBIDDEN / 2
    if "resume" in features:
        first, (result, episodes) = result, runs.train_until_learned(settings)
        assert first.updates < result.updates and first.env_steps < episodes[0]["env_steps"]
        # A new run would begin by guessing, which costs a half for each question that no mask answers.
        guessed = runs.best_return(settings) - ("masks" in features)
        assert fmean(runs.misses(settings, episodes[: runs.WINDOW])) < guessed / 4
    assert result.eval_return == best and summary(result.run_dir)["restarts"] == 0

    capfd.readouterr()
    assert main(["eval", result.run_dir, "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["returns"] == [best] * settings["eval.episodes"]
    for policy, quiz in players.seats(settings).items():
        for make_agent in (players.loaded, players.exported):
            assert players.returns_of(make_agent(settings, policy), quiz) == [best] * SCRIPTS, make_agent


@pytest.mark.parametrize("name", [*(name for name in FEATURES if FEATURES[name].clue), "policies"])
def test_without_its_feature_a_question_is_answered_by_chance(name, settings_for):
    """With the feature, Rainbow needs about half of these steps."""
    settings = settings_for(("rainbow", name), left_out=name) | {"run.steps": 2048, "eval.every": 2048}
    paceline.train(None, settings)
    scores = [
        players.returns_of(players.loaded(settings, None), quiz) for quiz in players.seats(settings).values()
    ]
    assert fmean(map(fmean, scores)) == pytest.approx(runs.best_return(settings) - 0.5)


@pytest.mark.parametrize("pair", cover.REFUSED, ids="+".join)
def test_a_pair_in_the_table_is_refused_at_the_start(pair, settings_for, capsys):
    settings = settings_for(cover.alone(pair))
    assert main(["train", *runs.as_arguments(settings)]) == 2
    assert cover.refusal(pair).message in capsys.readouterr().err
    assert not Path(settings["run.dir"]).exists()


def test_every_pair_is_in_a_run_or_in_the_table():
    tried = {frozenset(pair) for run in cover.covering_runs() for pair in combinations(run, 2)}
    for first, second in combinations(FEATURES, 2):
        are_alternatives = FEATURES[first].kind and FEATURES[first].kind == FEATURES[second].kind
        assert are_alternatives or {first, second} in tried or (first, second) in cover.REFUSED
