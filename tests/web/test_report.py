"""Tests the report in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.commands import summary, train
from tests.support.made_up_runs import made_up_run

SCRIPT = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"


def test_a_report_pools_seeds_works_offline_and_shows_names_as_text(open_report, tmp_path):
    assert train(tmp_path / "sweep", "-m", "algo=a3c,ppo", "seed=0,1", "eval.every=100") == 0
    hostile = SCRIPT.replace("/", "")
    assert train(tmp_path / "odd", "eval.every=100", "env.id=Acrobot-v1") == 0
    assert train(tmp_path / "sweep/unevaluated") == 0
    page = open_report(tmp_path / "sweep", (tmp_path / "odd").rename(tmp_path / hostile))

    expect(page.locator("#compared .card", has_text="Acrobot-v1").locator(".legend span")).to_have_text(
        [hostile] * 2
    )
    cells = page.locator("#scores tr", has_text="algo=ppo").locator("td").all_inner_texts()
    finals = [summary(run)["eval_return"] for run in tmp_path.glob("sweep/algo=ppo*")]
    assert (cells[1], cells[3], float(cells[4])) == (
        "CartPole-v1",
        "2",
        pytest.approx(sum(finals) / 2, abs=0.06),
    )
    differing = set(page.locator("#settings td:first-child").all_inner_texts())
    assert {"algo.name", "env.id"} <= differing and not {"seed", "run.dir", "algo.gamma"} & differing
    expect(page.get_by_text("unevaluated is left out")).to_be_visible()
    assert page.evaluate("window.hit") is None


def test_a_crash_is_set_apart_a_repeated_seed_counts_once_and_labels_name_their_sweep(open_report, tmp_path):
    made_up_run(tmp_path / "monday/seed=0", [0, 10], seed=0)
    made_up_run(tmp_path / "monday/seed=1", [0, 20], seed=1)
    made_up_run(tmp_path / "monday/seed=1 again", [900], seed=1)
    made_up_run(tmp_path / "monday/seed=2", [-500], "failed", seed=2)
    made_up_run(tmp_path / "tuesday/seed=0", [0, 7], lr=0.5)
    page = open_report(tmp_path / "monday", tmp_path / "tuesday")
    assert [row.split("\t")[:4] for row in page.locator("#scores tbody tr").all_inner_texts()] == [
        ["monday: ppo on Made-v0 best", "finished", "2 of 3", "15.0"],
        ["tuesday: ppo on Made-v0", "finished", "1", "7"],
        ["monday/seed=2 (failed)", "failed", "1", "-500.0"],
    ]
    expect(page.get_by_text("seed=1 again is left out: it repeats seed 1")).to_be_visible()


def test_a_swipe_over_a_chart_scrolls_the_page_and_the_charts_follow_the_theme(open_report, tmp_path):
    made_up_run(tmp_path / "run", [0, 5, 10])
    phone = {"viewport": {"width": 375, "height": 600}, "has_touch": True, "is_mobile": True}
    page = open_report(tmp_path / "run", **phone, color_scheme="light")
    chart, layout = page.locator(".js-plotly-plot").first, "document.querySelector('.chart').layout"
    chart.evaluate("chart => chart.scrollIntoView()")
    before, scrolled = page.evaluate(layout), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 220), *(("touchMove", y) for y in range(200, 20, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {scrolled} + 50")
    assert page.evaluate(layout)["yaxis"]["range"] == before["yaxis"]["range"]
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"colour => {layout}.font.color !== colour", arg=before["font"]["color"])
