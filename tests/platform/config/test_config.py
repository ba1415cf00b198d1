import re

import pytest
import yaml

from docs import make_settings
from paceline.core.nesting import dotted
from paceline.platform.cli import main
from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.config.schema import algorithms
from paceline.platform.config.validation import parse_config
from paceline.platform.planning.resolve import resolve
from tests.support.commands import FAULTY, ROOT, spawn, summary, train

CONF = ROOT / "paceline/conf"
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def values(*argv):
    command = parse_command_line([str(argument) for argument in argv])
    return plain_values(compose(command, command.overrides))


def config(*argv):
    return resolve(values(*argv)).config


def test_scientific_notation_works_for_counts():
    steps = config("run.steps=1e6").run.steps
    assert (steps, type(steps)) == (1_000_000, int)


@pytest.mark.parametrize("folder", ["sweeps/lr=0.1,seed=0", "Zoë's runs (old)", "2026", "s3://bucket/run"])
def test_any_folder_name_needs_no_quoting(folder):
    assert values(f"run.dir={folder}")["run"]["dir"] == folder


def test_defaults_suit_the_environment_and_yield_to_the_user():
    assert config("env=pong").algo.hidden == [512]
    assert config("env=pong").env.frame_stack == 4
    assert config("env=pong", "algo.hidden=[7]", "env.frame_stack=2").algo.hidden == [7]
    assert config("env=cartpole").env.frame_stack == 1
    assert config("replay.ratio=null").replay.ratio is None


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_users_preset_is_read_however_it_was_saved(tmp_path, saved_as):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\ndefaults:\n  - override /algo: a3c\nrun:\n  steps: 1e4\n"
    (tmp_path / "experiment/mine.yaml").write_bytes(SAVED_AS[saved_as](text))
    result = config("experiment=mine", "--config-dir", tmp_path)
    assert (result.algo.name, result.run.steps) == ("a3c", 10_000)


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_main_file_of_plain_settings_goes_on_top_of_the_defaults(tmp_path, saved_as):
    text = "algo:\n  name: td3\n  tau: 0.5\nenv: pendulum\nseed: 3\n"
    (tmp_path / "mine.yaml").write_bytes(SAVED_AS[saved_as](text))
    result = config("--config-path", tmp_path, "seed=4", "--config-name", "mine")
    assert (result.algo.tau, result.env.id, result.seed) == (0.5, "Pendulum-v1", 4)


@pytest.mark.parametrize("choice", ["algo=sac", "algo.name=sac"])
def test_the_command_lines_choices_beat_a_main_files(tmp_path, choice):
    (tmp_path / "mine.yaml").write_text("algo: {name: td3, tau: 0.5}\nenv.id: Hopper-v5\nruntime.name: ray\n")
    result = config(
        "--config-dir", tmp_path, "--config-name", "mine", choice, "env=pendulum", "runtime=inline"
    )
    assert (result.algo.name, result.algo.tau) == ("sac", 0.5)
    assert (result.env.id, result.runtime.name) == ("Pendulum-v1", "inline")


@pytest.mark.parametrize(
    "defaults", ["[{algo: a3c}, common]", "[paceline, common, _self_, {override algo: a3c}]"]
)
def test_a_main_file_may_have_a_defaults_list(tmp_path, defaults):
    (tmp_path / "common.yaml").write_text("seed: 1\nactors.count: 3\n")
    (tmp_path / "mine.yaml").write_text(f"defaults: {defaults}\nseed: 2\n")
    result = config("--config-dir", tmp_path, "--config-name", "mine", "runtime=inline")
    assert (result.algo.name, result.actors.count, result.seed) == ("a3c", 3, 2)


def test_broken_yaml_is_named(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("algo:\n\tlr: 1\n")
    assert main(["train", "--config-dir", str(tmp_path), "--config-name", "mine"]) == 2
    assert re.search(r"mine.yaml is not valid YAML: .* line 2", capsys.readouterr().err)


def test_a_runs_own_config_resumes_it(tmp_path):
    train(tmp_path, "algo=a3c")
    again = [
        "train",
        "--config-dir",
        str(tmp_path),
        "--config-name",
        "config",
        "run.resume=true",
        "run.steps=400",
    ]
    assert main(again) == 0
    assert summary(tmp_path)["env_steps"] == 400


@pytest.mark.parametrize(
    "path", sorted([*CONF.glob("experiment/*"), *CONF.glob("env/*")]), ids=lambda p: p.stem
)
def test_every_preset_is_valid(path):
    parsed = parse_config(values(f"{path.parent.name}={path.stem}"))
    if path.parent.name == "env":
        assert parsed.env.id == yaml.safe_load(path.read_text())["id"]
    else:
        assert path.stem.startswith((f"{parsed.algo.name}_", "paper_", "apex_", "r2d2_", "torcs_"))


@pytest.mark.parametrize("algorithm", algorithms())
def test_the_manual_lists_every_setting(algorithm):
    manual = make_settings.PAGE.read_text()
    assert manual == make_settings.render(), "run docs/make_settings.py"
    assert [key for key in dotted(values(f"algo={algorithm}")) if f"`{key}`" not in manual] == []


def test_secrets_reach_the_environment_but_no_file(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("LICENCE", "s3cr3t-one")
    secrets = ["env.kwargs.api_key=${oc.env:LICENCE}", "env.kwargs.url='db://me:s3cr3t-two@host'"]
    assert config(f"env.id={FAULTY}:Plain-v0", *secrets).env.kwargs["api_key"] == "s3cr3t-one"
    assert train(tmp_path, f"env.id={FAULTY}:Plain-v0", "wandb.mode=offline", *secrets) == 0
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in files)
    assert [path for path in files if b"s3cr3t" in path.read_bytes()] == []
    assert "s3cr3t" not in str(capsys.readouterr())
    assert main(["eval", str(tmp_path)]) == 2
    assert "Pass it again as env.kwargs.api_key=VALUE" in capsys.readouterr().err
    assert main(["eval", str(tmp_path), *secrets]) == 0


def test_a_name_that_the_terminal_cannot_show_does_not_end_the_command():
    with spawn("train", "wandb.project='Zoë'", "--cfg", "job", env={"PYTHONIOENCODING": "ascii"}) as process:
        assert "project: Zo\\xeb" in process.communicate()[0]
