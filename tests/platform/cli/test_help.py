"""`paceline train --help` explains the main settings."""

import re

from paceline.platform.cli import main
from paceline.platform.config.descriptions import describe_fields
from paceline.platform.config.schema import ActorsConfig


def help_for(capsys, *arguments):
    assert main(["train", *arguments, "--help"]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_the_help_has_presets_and_meanings_and_no_missing_value(capsys):
    text = help_for(capsys)
    assert "???" not in text
    assert re.search(r"experiment: .*rainbow_cartpole", text)
    assert f"actors.count=2 {describe_fields(ActorsConfig)['count'].replace('`', '')}" in text
    assert "actors.envs=auto " in text and "algo.n_step=" in text


def test_the_help_shows_the_values_of_its_command_line_but_no_secret(capsys):
    text = help_for(capsys, "algo=ppo", "actors.count=7", "env.kwargs.api_key=hunter2")
    assert "actors.count=7 " in text and "algo.clip=0.2" in text
    assert "env.kwargs.api_key=<secret>" in text and "hunter2" not in text


def test_the_help_also_works_after_a_sweeps_values(capsys):
    assert "seed=0 " in help_for(capsys, "-m", "seed=1,2")
