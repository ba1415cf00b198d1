"""What the user gave is used, refused or named, and never silently replaced."""

import pytest

from paceline.core.errors import UsageError
from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.planning.pairings import check_for_training
from paceline.platform.planning.resolve import resolve
from tests.support.commands import events, train

OFFLINE = "actors.count=0 data.path=unused"


def plan(line):
    command = parse_command_line(line.split())
    return resolve(plain_values(compose(command, command.overrides)))


def plan_of_file(folder, text):
    (folder / "mine.yaml").write_text(text)
    return plan(f"--config-dir {folder} --config-name mine")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algo:\n  name:\n  lr: 0.1", "gives algo.name no value. Write one name, as in `algo.name: ppo`"),
        ("algo.name: ''", "gives algo.name no value"),
        ("algo:\nseed: 1", "gives algo no value"),
        ("algo: [ppo, sac]", r"gives algo as \['ppo', 'sac'\]"),
        ("runtime: {name: null}", "gives runtime.name no value"),
        ("# Nothing yet", "holds no settings"),
        ("experiment:", "gives experiment no value"),
        ("defaults:\n  - algo:", "give algo no value"),
        ("algo: ppo\nalgo.name: a3c", "gives algo: ppo and algo.name: a3c"),
        ("run.steps: 5\nrun: {steps: 6}", "gives run.steps twice"),
        ("run.steps: 5\nrun:", "gives run twice"),
    ],
)
def test_a_file_that_leaves_a_choice_open_or_makes_it_twice_is_refused(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        plan_of_file(tmp_path, text)


@pytest.mark.parametrize("step", [1, -1])
def test_a_files_choices_and_its_dotted_keys_both_count(tmp_path, step):
    lines = ["algo: sac", "algo.lr: '0.5'", "env: pendulum", "env.kwargs.g: 3", "run.dir:"][::step]
    config = plan_of_file(tmp_path, "\n".join(lines)).config
    assert (config.algo.name, config.algo.lr, config.run.dir) == ("sac", 0.5, None)
    assert (config.env.id, config.env.kwargs) == ("Pendulum-v1", {"g": 3})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("algo.name=", "algo= has no value"),
        ("algo.name=null", "algo= has no value"),
        ("hydra.run.dir=out", "Use run.dir=FOLDER"),
        ("--config-dir {}", "as in --config-name mine"),
        (f"{OFFLINE} run.steps=200", "Limit the run with run.updates"),
        (f"{OFFLINE} run.steps=200 run.updates=null", "Limit the run with run.updates"),
        ("eval.best_by=-cost", "Set eval.best_by=-total.cost"),
    ],
)
def test_a_command_line_that_would_not_do_what_it_says_is_refused(tmp_path, line, words):
    (tmp_path / "mine.yaml").write_text("seed: 1")
    with pytest.raises(UsageError, match=words):
        check_for_training(plan(line.format(tmp_path)))


def test_a_run_names_them_as_it_starts_and_refuses_a_limit_that_it_cannot_reach(tmp_path, capsys):
    assert train(tmp_path / "run", "algo=rainbow", "data.share=0.1") == 0
    assert "data.share has no effect, as no part of this run reads it." in events(tmp_path / "run")
    assert train(tmp_path / "offline", *OFFLINE.split()) == 2
    assert "run.steps=200 would never be reached" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("actors.envs=3", (3, 170, 1020)),
        ("actors.envs=4", (4, 128, 1024)),
        ("actors.envs=48", (48, 21, 1008)),
        ("actors.envs=200", (200, 5, 1000)),
        ("actors.rollout=100", (5, 100, 1000)),
        ("actors.envs=3 actors.rollout=32", (3, 32, 1056)),
        ("actors.envs=3 algo.recurrent=gru", (3, 32, 1056)),
        ("actors.envs=3 learner.count=4", (3, 85, 1020)),
    ],
)
def test_ppos_batch_is_rounded_to_whole_chunks(line, sizes):
    config = plan(f"algo=ppo algo.batch_size=1024 {line}").config
    assert (config.actors.envs, config.actors.rollout, config.algo.batch_size) == sizes
