"""`python -m benchmarks.scores` keeps finished runs, goes on with others, and draws them."""

import json

from benchmarks.scores.__main__ import main
from benchmarks.scores.running import Run, train
from tests.support.commands import events


def test_a_run_goes_on_to_a_greater_length_and_a_finished_one_is_only_reported(tmp_path, capsys):
    short, longer = (Run(tmp_path, "stock_keeping", "sac", 0, steps) for steps in (1056, 1120))
    train(short)
    assert short.is_done and not longer.is_done
    train(longer)
    assert "Resuming sac" in (told := events(longer.folder))
    seconds = [point["seconds"] for point in longer.curve()]
    assert seconds == sorted(seconds) and longer.curve()[-1]["steps"] >= 1120

    choice = ["--tasks", "stock_keeping", "--algorithms", "sac", "--seeds", "0", "--steps", "1120"]
    assert main([*choice, "--dir", str(tmp_path)]) == 0
    score = json.loads((longer.folder / "summary.json").read_text())["eval_return"]
    assert f"| stock_keeping | sac | 1,120 | {score:,.0f} | {score:,.0f} |" in capsys.readouterr().out
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG") and events(longer.folder) == told


def test_evaluations_that_a_kill_has_undone_are_left_out(tmp_path):
    run = Run(tmp_path, "pendulum", "sac", 0, 40)
    run.folder.mkdir(parents=True)
    points = [{"steps": steps, "return": place} for place, steps in enumerate([10, 20, 30, 20, 40])]
    (run.folder / "curve.jsonl").write_text("".join(f"{json.dumps(point)}\n" for point in points))
    assert [point["return"] for point in run.curve()] == [0, 3, 4]
