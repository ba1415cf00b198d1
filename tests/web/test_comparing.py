"""Tests in headless Chromium that the dashboard and the report compare runs alike, and rightly."""

import re

from playwright.sync_api import expect

from tests.support.commands import ROOT, summary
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


def test_seeds_that_have_not_finished_are_named_and_move_no_best(both_pages, tmp_path):
    made_up_run(tmp_path / "lr=1,seed=0", [0, 100], lr=1, ending=held_out(100))
    made_up_run(tmp_path / "lr=1,seed=1", [0], "stopped", seed=1, lr=1)
    made_up_run(tmp_path / "lr=2,seed=0", [0, 80], lr=2, ending=held_out(80))
    made_up_run(tmp_path / "lr=2,seed=1", [900], None, seed=1, lr=2)
    made_up_run(tmp_path / "lr=2,seed=2", [], "failed", seed=2, lr=2)
    for page in both_pages(tmp_path):
        expect(column(page, "Runs")).to_have_text(
            ["lr=1 best", "lr=2", "lr=2,seed=1 (running)", "lr=1,seed=1 (stopped)"]
        )
        expect(column(page, "Return")).to_have_text(["100.0", "80.0", "900.0", "0"])
        expect(column(page, "Seeds")).to_have_text(["1 of 2", "1 of 3", "1", "1"])
        expect(page.get_by_text("lr=2,seed=2 is left out: it has no evaluation (failed).")).to_be_visible()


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


def test_runs_that_warned_or_failed_are_flagged_with_their_reasons(both_pages, tmp_path):
    made_up_run(tmp_path / "a", [1], ending={"warnings": [SCRIPT, "The reward never varies."]})
    made_up_run(tmp_path / "b", [1], "failed", lr=2, ending={"error": "ValueError: no licence\n\nTraceback"})
    made_up_run(tmp_path / "c", [2], lr=3)
    dashboard, report = both_pages(tmp_path)
    expect(dashboard.locator("#runs .reason")).to_have_text(
        [f"{SCRIPT} (and 1 more)", "ValueError: no licence"]
    )
    expect(dashboard.locator("#runs [data-label=Status]")).to_have_text(
        ["finished warned", "failed", "finished"]
    )
    expect(report.locator("#trouble li")).to_have_text(
        [f"a warned{SCRIPT}The reward never varies.", "b failedValueError: no licence"]
    )
    for page in (dashboard, report):
        expect(column(page, "Runs")).to_have_text(["c best", "a warned", "b (failed)"])
        assert page.evaluate("window.hit") is None


def test_stored_runs_of_formats_1_and_2_show_their_latest_evaluation_and_say_so(visit, open_report):
    fixtures = ROOT / "tests/fixtures"
    runs = [*fixtures.glob("format-[12]/*"), *fixtures.glob("hub-format-[12]/hub")]
    runs = {str(run.relative_to(fixtures)): summary(run)["eval_return"] for run in runs}
    _, dashboard = visit("dashboard", fixtures, fragment="#run=format-1/td3")
    expect(dashboard.locator("#evaluation")).to_have_text("-174.2")
    expect(dashboard.locator("#interval")).to_have_text("in the latest evaluation")
    for page in (dashboard, open_report(fixtures)):
        for name in (name for name, score in runs.items() if score is not None):
            label = page.locator("[data-label=Runs]", has_text=re.compile(f"^{name}"))
            cells = page.locator(":is(#groups, #scores) tr", has=label)
            expect(cells.locator("[data-label='Score of']")).to_have_text("latest evaluation")
            assert abs(float(cells.locator("[data-label=Return]").inner_text()) - runs[name]) < 0.06
