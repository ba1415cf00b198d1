import os
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, TINY, require_program, summary

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def build_wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def commit_copy(folder):
    require_program("git")
    shutil.copytree(ROOT / "paceline", folder / "paceline")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    return f"git+file://{folder}"


@pytest.mark.parametrize("package", [build_wheel, commit_copy])
def test_train_runs_when_installed_outside_the_checkout(tmp_path, package):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package(tmp_path / "source")], check=True)
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}, "check": True}
    where = subprocess.run(
        [sys.executable, "-c", "import paceline; print(paceline.__file__)"], capture_output=True, **options
    )
    assert str(site) in where.stdout.decode()
    train = [site / "bin/paceline", "train", "experiment=rainbow_cartpole", "runtime=inline"]
    subprocess.run([*train, *TINY, "run.target_return=null"], **options)
    [folder] = (tmp_path / "runs").iterdir()
    assert summary(folder)["status"] == "finished"
