"""The environment's own numbers, baselines and sampled actions, in training and in `paceline eval`."""

import json

import numpy as np
import pytest
from scipy import stats

from paceline.core.intervals import mean_interval
from paceline.platform.cli import main
from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.commands import rows, summary, train
from tests.support.own_problems import HERE

DIAL = "algo=ppo", f"env.id={HERE}:Dial", "env.kwargs.level=2", "eval.every=16", "eval.episodes=5"
NAMES = {"level", "size", "first", "cost.pushes", "<b>ok"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert train(folder, *DIAL, "eval.best_by=-first") == 0
    return folder


@pytest.fixture
def play(run, capsys):
    def result(*arguments):
        capsys.readouterr()
        assert main(["eval", str(run), "--json", *arguments]) == 0
        return json.loads(capsys.readouterr().out)

    return result


def test_the_last_infos_numbers_are_logged_and_printed(run, play):
    logged = {name for row in rows(run) for name in row}
    for prefix, own in (("episode/", set()), ("eval/", {"weights_env_steps"})):
        assert {n.removeprefix(prefix) for n in logged if n.startswith(prefix)} == NAMES | {
            "return",
            "length",
        } | own
    result = play()
    assert result["stats"].keys() == NAMES and result["stats"]["level"] == 2
    assert result["stats"]["cost.pushes"] == pytest.approx(result["mean_return"] - 8)
    assert play("eval.max_steps=2")["stats"].keys() == NAMES


def test_a_measure_chooses_the_best_checkpoint(tmp_path):
    assert train(tmp_path, *DIAL, "eval.best_by=-cost.pushes", "eval.stochastic=true", "algo.lr=0.01") == 0
    pushes = {
        row["eval/weights_env_steps"]: row["eval/cost.pushes"]
        for row in rows(tmp_path)
        if "eval/return" in row
    }
    chosen = Checkpoints(tmp_path, pytest.fail).best().read("policy")["env_steps"]
    assert pushes[chosen] == min(pushes.values()) < max(pushes.values())  # Each push pays.


def test_a_measure_that_never_comes_is_named_and_the_return_chooses(tmp_path):
    assert train(tmp_path, *DIAL, "eval.best_by=profit") == 0
    assert any(
        "eval.best_by=profit" in text and "cost.pushes" in text for text in summary(tmp_path)["warnings"]
    )
    highest = max(row.get("eval/return", 0) for row in rows(tmp_path))
    assert Checkpoints(tmp_path, pytest.fail).best().manifest["eval_return"] == highest


def test_the_baseline_plays_the_same_episodes_even_where_actions_use_up_randomness(play):
    arguments = "--episodes", "23", "--stochastic", "--seed", "3"
    result = play(*arguments, "--baseline", f"{HERE}:never_push")
    baseline = result.pop("baseline")
    assert result == play(*arguments) and baseline["returns"] == [8] * 23
    assert baseline["stats"]["first"] == result["stats"]["first"]
    paired = stats.ttest_rel(result["returns"], baseline["returns"]).confidence_interval()
    assert baseline["interval"] == pytest.approx(paired) and baseline["difference"] == pytest.approx(
        np.mean(paired)
    )


def test_the_baseline_meets_the_simulator_as_the_policy_found_it(play):
    result = play(f"env.wrappers=[{HERE}:Seasons]", "--baseline", f"{HERE}:never_push")
    assert result["baseline"]["stats"]["level"] == result["stats"]["level"] > 2


@pytest.mark.parametrize("count", [2, 3, 10, 1000])
def test_the_interval_is_students(count):
    values = np.random.default_rng(count).normal(size=count)
    assert mean_interval(values) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), rel=1e-5
    )
    assert mean_interval(values[:1]) is None


def test_sampled_actions_vary_and_repeat_with_the_seed(play):
    sampled = play("--stochastic", "--episodes", "40")
    assert sampled == play("eval.stochastic=true", "--episodes", "40") != play("--episodes", "40")


def test_the_text_and_the_report_show_the_measures(run, tmp_path, capsys):
    assert main(["eval", str(run), "--baseline", f"{HERE}:never_push"]) == 0
    assert "95% interval" in (text := capsys.readouterr().out)
    assert "level: mean 2, lowest 2, highest 2 (baseline: mean 2, lowest 2, highest 2)" in text
    assert main(["report", str(run), "--out", str(page := tmp_path / "report.html")]) == 0
    assert '<td data-label="Measure">&lt;b&gt;ok</td>' in page.read_text()
