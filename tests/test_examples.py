"""Each example, run as a user would run it: as a script, on Ray, from another folder."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from tests.support.commands import ROOT, confirmed_return, summary

GOALS = {"quickstart": 200, "warehouse": 0.9, "munchausen": 150}


# The stock-keeping example is a simulator, which its guide's test below runs.
SCRIPTS = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "stock_keeping")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_example_learns(tmp_path, script):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"after [\d,]+ steps", done.stdout.splitlines()[-1])
    (run,) = (tmp_path / "runs").iterdir()
    goal = GOALS[script.stem]
    assert confirmed_return(run) >= goal and summary(run)["restarts"] == 0
    assert summary(run)["eval_return"] >= 0.6 * goal  # The score comes from ten other starts.
    assert len(script.read_text().splitlines()) < 150


def test_the_stock_keeping_guide_beats_its_rule_before_and_after_demand_changes(tmp_path):
    guide = (ROOT / "docs/stock-keeping.md").read_text()
    shutil.copy(ROOT / "examples/stock_keeping.py", tmp_path)
    commands = re.findall(r"^paceline .*", guide.replace("\\\n", " "), re.MULTILINE)
    comparisons = []
    for command in map(shlex.split, commands):
        flags = ["--json"] if command[1] == "eval" else []
        done = subprocess.run(
            [sys.executable, "-m", *command, *flags], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        comparisons += [json.loads(done.stdout)] if flags else []
    first, (usual, outdated), tuned = comparisons
    assert usual["returns"] == first["returns"]
    assert first["baseline"]["interval"][0] > 500 and tuned["baseline"]["interval"][0] > 500
    assert tuned["mean_return"] > outdated["mean_return"] + 300
    session = onnxruntime.InferenceSession(tmp_path / "orders.onnx")
    shop = {f"observation.{name}": np.float32([[100]] * 2) for name in ("stock", "on_order")}
    for_saturday, for_monday = session.run(None, shop | {"observation.weekday": np.array([4, 6])})[0]
    assert for_saturday > 2 * for_monday
