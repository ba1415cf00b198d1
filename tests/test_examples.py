"""Each example, run as a user would run it: as a script, on Ray, from another folder."""

import re
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, summary

GOALS = {"quickstart": 200, "warehouse": 0.9, "munchausen": 150}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_the_example_learns(tmp_path, script):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"after [\d,]+ steps", done.stdout.splitlines()[-1])
    (run,) = (tmp_path / "runs").iterdir()
    assert summary(run)["eval_return"] >= GOALS[script.stem] and summary(run)["restarts"] == 0
    assert len(script.read_text().splitlines()) < 150
