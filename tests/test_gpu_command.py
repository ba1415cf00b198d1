"""The GPU's tests and benchmark, and inline training, in a Python that has only what they claim to need."""

import os
import re
import subprocess
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu import inline_dependencies
from tests.support.commands import ROOT, TINY, summary


def with_their_requirements(names):
    found, waiting = {}, [Requirement(name) for name in names]
    while waiting:
        wanted = waiting.pop()
        if (key := (canonicalize_name(wanted.name), *wanted.extras)) not in found:
            found[key] = metadata.distribution(wanted.name)
            for needed in map(Requirement, found[key].requires or []):
                if not needed.marker or any(
                    needed.marker.evaluate({"extra": e}) for e in {"", *wanted.extras}
                ):
                    waiting.append(needed)
    return found.values()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a virtual environment's Python, which has links to those packages alone. Paceline is not one."""
    home = tmp_path_factory.mktemp("bare")
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    for distribution in with_their_requirements([*inline_dependencies(), "pytest"]):
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / entry).exists():
                (site / entry).symlink_to(distribution.locate_file(entry))
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYT", "WANDB_"))}

    def run(*arguments):
        command = [home / "bin/python", *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    for absent in "ray", "wandb", "playwright", "xdist", "pytest_timeout", "requests":
        assert "No module named" in run("-c", f"import {absent}").stderr
    return run


def test_the_inline_group_is_part_of_the_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["dependency-groups"]["inline"]) < set(project["project"]["dependencies"])


def test_inline_training_needs_nothing_else(python, tmp_path):
    done = python("-m", "paceline", "train", "runtime=inline", f"run.dir={tmp_path}", *TINY, "eval.every=100")
    assert done.returncode == 0, done.stderr
    assert summary(tmp_path)["status"] == "finished"
    assert "wandb" not in done.stdout + done.stderr


def test_the_ray_runtime_is_refused_without_ray(python, tmp_path):
    done = python("-m", "paceline", "train", f"run.dir={tmp_path}")
    assert (done.returncode, "runtime=inline" in done.stderr) == (2, True), done.stderr


def test_the_gpu_command_runs_what_it_can_and_names_what_it_skips(python):
    done = python("-m", "benchmarks.gpu", "--device=cpu", "--work=TD3", "--seconds=0.5")
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 30
    for skipped in "needs Ray", "Skipped the runs on Ray", "Skipped HalfCheetah, as mujoco is not installed":
        assert skipped in done.stdout
    assert re.search(r"\| TD3, HalfCheetah's shapes( \| [1-9][\d,]+ \([\d,]+\)){3} \|", done.stdout)
    assert "Warning" not in done.stdout
