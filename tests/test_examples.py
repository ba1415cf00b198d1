"""Each example, run as a user would run it: as a script, on Ray, from another folder."""

import re
import subprocess
import sys

import pytest

from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.commands import ROOT, confirmed_return, summary

GOALS = {"quickstart": 200, "warehouse": 0.9, "munchausen": 150}


SIMULATORS = "stock_keeping", "reactor"  # The tests of their guides run these.
SCRIPTS = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in SIMULATORS)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_example_learns(tmp_path, script):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"after [\d,]+ steps", done.stdout.splitlines()[-1])
    (run,) = (tmp_path / "runs").iterdir()
    goal, chosen = GOALS[script.stem], Checkpoints(run, pytest.fail).best()
    has_target = "run.target_return" in script.read_text()
    reached = confirmed_return(run) if has_target else chosen.manifest["eval_return"]
    assert reached >= goal and summary(run)["restarts"] == 0
    assert summary(run)["eval_return"] >= 0.6 * goal  # The score comes from ten other starts.
    assert len(script.read_text().splitlines()) < 150
