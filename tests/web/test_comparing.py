"""Tests in headless Chromium that the dashboard and the report compare runs alike, and rightly."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.commands import ROOT, summary, train
from tests.support.made_up_runs import held_out, made_up_run

SCRIPT = "<img src=x onerror=window.hit=1>"
CURVES = "chart => chart.data.filter(trace => trace.name).map(trace => [trace.name, trace.y])"


def column(page, heading):
    return page.locator(f":is(#groups, #scores) td[data-label='{heading}']")


def test_each_task_has_its_best_and_its_chart_and_a_tie_names_the_sooner(both_pages, tmp_path):
    curves = {"a slow": [20, 90, 500], "b quick": [20, 500, 500], "c poor": [20, 30, 40]}
    for lr, (name, returns) in enumerate(curves.items()):
        made_up_run(tmp_path / name, returns, lr=lr, env={"id": "Pole-v1"}, ending=held_out(returns[-1]))
    for euros in (4430, 4400):
        made_up_run(
            tmp_path / f"shop {euros}", [euros], lr=euros, env={"id": "Shop"}, ending=held_out(euros, 50)
        )
    for page in both_pages(tmp_path):
        expect(column(page, "Runs")).to_have_text(
            ["b quick tie, sooner", "a slow tie", "c poor", "shop 4430 best", "shop 4400"]
        )
        expect(page.locator("#verdicts li")).to_contain_text(
            [
                "b quick got there sooner: in 200 steps, against 300.",
                "the best is shop 4430, with return 4,430.0 (4,380.0 to 4,480.0). Its interval overlaps",
            ]
        )
        chart = page.locator("#compared .card", has_text="Pole-v1 against steps").locator(".js-plotly-plot")
        assert dict(chart.evaluate(CURVES)) == curves


def test_seeds_that_have_not_finished_move_no_best_and_trouble_is_flagged(both_pages, tmp_path):
    warned = {"warnings": [SCRIPT, "The reward never varies."]}
    failed = {"error": "ValueError: no licence\n\nTraceback"}
    made_up_run(tmp_path / "lr=1,seed=0", [0, 100], lr=1, ending=held_out(100))
    made_up_run(tmp_path / "lr=1,seed=1", [0], "stopped", seed=1, lr=1)
    made_up_run(tmp_path / "lr=2,seed=0", [0, 80], lr=2, ending=held_out(80) | warned)
    made_up_run(tmp_path / "lr=2,seed=1", [900], None, seed=1, lr=2)
    made_up_run(tmp_path / "lr=2,seed=2", [], "failed", seed=2, lr=2, ending=failed)
    dashboard, report = both_pages(tmp_path)
    for page in (dashboard, report):
        expect(column(page, "Runs")).to_have_text(
            ["lr=1 best", "lr=2 warned", "lr=2,seed=1 (running)", "lr=1,seed=1 (stopped)"]
        )
        expect(column(page, "Return")).to_have_text(["100.0", "80.0", "900.0", "0"])
        expect(column(page, "Seeds")).to_have_text(["1 of 2", "1 of 3", "1", "1"])
        expect(page.get_by_text("lr=2,seed=2 is left out: it has no evaluation (failed).")).to_be_visible()
        assert page.evaluate("window.hit") is None
    expect(dashboard.locator("#runs .reason")).to_have_text(
        [f"{SCRIPT} (and 1 more)", "ValueError: no licence"]
    )
    expect(dashboard.locator("#runs [data-label=Status]")).to_have_text(
        ["finished", "stopped", "finished warned", "running", "failed"]
    )
    expect(report.locator("#trouble .reason")).to_have_text([*warned["warnings"], "ValueError: no licence"])


def test_best_by_ranks_the_held_out_scores_and_no_peak_is_quoted(both_pages, tmp_path, capsys):
    for name, score, violations in (("reckless", -15, 4), ("safe", -24.8, 0.5)):
        made_up_run(
            tmp_path / name,
            [-13.6, -20, -30],
            lr=violations,
            measures={"violations": [9, 0, 7]},
            eval={"best_by": "-violations"},
            ending=held_out(score, 2, violations=violations)
            | {"eval_measure_interval": [0.25, violations + 1]},
        )
    dashboard, report = both_pages(tmp_path)
    verdict = "by the lowest violations, the best is safe, with violations 0.5 (0.25 to 1.5) and return -24.8"
    for page in (dashboard, report):
        expect(page.locator("#verdicts")).to_contain_text(verdict)
        expect(column(page, "Return")).to_have_text(["-24.8", "-15.0"])
        expect(column(page, "95% interval")).to_have_text(["-26.8 to -22.8", "-17.0 to -13.0"])
        assert page.locator("#compared .js-plotly-plot").first.evaluate(CURVES)[0] == ["reckless", [9, 0, 7]]
    expect(dashboard.locator(".tiles dd")).to_contain_text(["0.5", "0.25 to 1.5", "-24.8", "-26.8 to -22.8"])
    printed = capsys.readouterr().out
    assert verdict in printed and f"is in {tmp_path / 'safe'}" in printed and "13.6" not in printed


def test_runs_with_unlike_code_are_not_pooled_and_share_no_best(both_pages, tmp_path):
    for seed, (code, score) in enumerate([("a" * 16, 10), ("b" * 16, 1000), ("b" * 16, 1002)]):
        made_up_run(tmp_path / f"seed={seed}", [score], seed=seed, ending=held_out(score) | {"code": code})
    made_up_run(tmp_path / "seed=3", [5], None, seed=3)
    (tmp_path / "seed=3/code.txt").write_text("a" * 16 + "\n")
    for page in both_pages(tmp_path):
        expect(column(page, "Return")).to_have_text(["10.0", "5", "1,001.0"])
        expect(column(page, "Code")).to_have_text(["a" * 8, "a" * 8, "b" * 8])
        expect(column(page, "Runs").last).to_have_text("ppo on Made-v0 (code bbbbbbbb)")
        expect(page.get_by_text("The code differs between runs on Made-v0.")).to_be_visible()
        expect(page.locator("#verdicts li")).to_have_count(0)


def test_twelve_settings_can_be_told_apart_on_a_phone(both_pages, tmp_path):
    labels = [f"algo.batch_size=256,algo.normalize_observations=true,replay.ratio={i:02}" for i in range(12)]
    for i, label in enumerate(labels):
        made_up_run(tmp_path / label, [0, i], lr=i, ending=held_out(i))
    for page in both_pages(tmp_path, viewport={"width": 375, "height": 740}):
        card = page.locator("#compared .card").first
        expect(card.locator(".legend span")).to_have_text(labels)
        assert card.evaluate("c => c.scrollWidth <= c.clientWidth && c.scrollHeight <= c.clientHeight")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        lines = card.locator(".js-plotly-plot").evaluate("c => c.data.filter(t => t.name).map(t => t.line)")
        assert len({(line["color"], line["dash"]) for line in lines}) == 12
        card.get_by_role("button", name=labels[7]).click()
        bright = "chart => chart.data.filter(trace => trace.opacity === 1).map(trace => trace.name)"
        assert card.locator(".js-plotly-plot").evaluate(bright) == [labels[7]]


def test_a_run_and_a_job_whose_constructor_raises_are_flagged_with_the_reason(both_pages, tmp_path):
    licensed = "algo=a3c", "env.id=tests.support.switched:Licensed"
    with pytest.raises(OSError, match="no licence"):
        train(tmp_path / "alone", *licensed, "env.kwargs={cores: 9, seats: 9}")
    # Each value works in the sweep's first check, and only one combination does not.
    assert train(tmp_path / "sweep", "-m", *licensed, "env.kwargs.cores=1,2", "env.kwargs.seats=1,2") == 1
    dashboard, report = both_pages(tmp_path)
    job = "sweep/env.kwargs.cores=2,env.kwargs.seats=2"
    for name, cores in (("alone", 81), (job, 4)):
        for listed in (dashboard.locator("#runs tr"), report.locator("#trouble li")):
            expect(listed.filter(has_text=name)).to_contain_text(f"OSError: no licence for {cores} cores")
            expect(listed.filter(has_text=name).locator(".pill")).to_have_text("failed")
    dashboard.locator("#runs").get_by_role("link", name="alone").click()
    expect(dashboard.locator("#traceback")).to_contain_text("switched.py")
    assert train(tmp_path / "alone", *licensed) == 0
    expect(dashboard.locator("#status")).to_have_text("finished")


def test_stored_runs_of_formats_1_and_2_show_their_latest_evaluation_and_say_so(both_pages, tmp_path):
    names = "format-1/td3", "format-2/ppo", "format-2/td3"
    for name in names:
        shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / name)
    dashboard, report = both_pages(tmp_path)
    for page in (dashboard, report):
        expect(column(page, "Score of")).to_have_text(["latest evaluation"] * 3)
        scores = [float(text) for text in column(page, "Return").all_inner_texts()]
        expected = sorted((summary(tmp_path / name)["eval_return"] for name in names), reverse=True)
        assert scores == pytest.approx(expected, abs=0.06)
    dashboard.locator("#runs").get_by_role("link", name="format-1/td3").click()
    expect(dashboard.locator("#evaluation")).to_have_text("-174.2")
    expect(dashboard.locator("#interval")).to_have_text("in the latest evaluation")
