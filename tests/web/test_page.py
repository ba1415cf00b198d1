"""Tests the dashboard in headless Chromium."""

import json
import re
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.support.commands import ENDLESS, FAULTY, rows, spawn, summary, train, wait_until
from tests.support.made_up_runs import made_up_run

PHONE = {"width": 375, "height": 740}
SCRIPT = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
RIGHT_EDGE = (
    "Math.max(...[...document.querySelectorAll('td, .card')].map(e => e.getBoundingClientRect().right))"
)


def points(page):
    return page.evaluate("document.getElementById('rewards').data[2].x.length")


def test_a_sweep_appears_live_and_fits_a_phone(visit, tmp_path):
    tmp_path /= "not yet"
    _, page = visit("dashboard", tmp_path, viewport=PHONE)
    expect(page.locator("#empty")).to_be_visible()
    # The high ratio makes the learner clearly the slower side. A balanced run gets no advice.
    assert train(tmp_path / "first", "algo=td3", "env=pendulum", "run.steps=1000", "replay.ratio=64") == 0
    expect(page.locator("#status")).to_have_text("finished")
    expect(page.locator("#episodes")).to_have_text("4")
    expect(page.locator("#charts")).to_contain_text("Critic loss")
    expect(page.locator("#workers tr")).to_have_count(2)
    expect(page.locator("#advice")).to_contain_text("One process takes turns")
    today = time.strftime("%b %-d, %Y")
    expect(page.locator("#events li").first).to_have_text(re.compile(f"{today} .*Finished after 1,008 steps"))
    assert points(page) == 4

    assert train(tmp_path / "<b>second", "algo=a3c") == 0
    expect(page.locator("#runs a")).to_have_text(["<b>second", "first"])
    for run, algorithm in (("first", "td3"), ("<b>second", "a3c")):
        page.get_by_role("link", name=run).click()
        expect(page.locator("#config")).to_contain_text(f"name: {algorithm}")
    assert page.evaluate(RIGHT_EDGE) <= 375


def test_a_million_episodes_reach_the_page_as_a_few_hundred_points(visit, tmp_path):
    (tmp_path / "metrics.jsonl").touch()
    (tmp_path / "episodes.jsonl").write_text("".join(f'{{"return": {i}}}\n' for i in range(1_000_000)))
    server, page = visit("dashboard", tmp_path)
    expect(page.locator("#episodes")).to_have_text("1,000,000")
    expect(page.locator("#best")).to_have_text("999,999")
    assert 250 <= points(page) <= 500
    assert len(server.get("/state").content) < 50_000


def test_a_failed_run_shows_its_reason_its_traceback_and_its_warnings(visit, tmp_path):
    (tmp_path / "fire").touch()
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "run", f"env.id={FAULTY}:Raising-v0", f"env.kwargs.switch={tmp_path}/fire")
    ending = summary(tmp_path / "run") | {"warnings": [SCRIPT]}
    (tmp_path / "run/summary.json").write_text(json.dumps(ending))
    _, page = visit("dashboard", tmp_path)
    expect(page.locator("#reason")).to_contain_text("the simulator is on fire")
    expect(page.locator("#traceback")).to_contain_text("faulty_envs.py")
    expect(page.locator("#warnings li")).to_have_text([SCRIPT])


def test_a_killed_run_shows_as_dead_and_its_resume_as_the_same_run_with_its_warning(visit, tmp_path):
    _, page = visit("dashboard", tmp_path)
    endless = "train", "runtime=inline", *ENDLESS, "run.seconds=100", f"run.dir={tmp_path}"
    warning = page.locator("#warnings li", has_text="episodes were cut")
    with spawn(*endless, "checkpoint.seconds=1", "eval.every=100", "eval.max_steps=3") as driver:
        try:
            expect(page.locator("#status")).to_have_text("running")
            expect(warning).to_be_visible()
            saved = set(tmp_path.glob("checkpoints/state-0*"))
            wait_until(lambda: len(set(tmp_path.glob("checkpoints/state-0*")) - saved) > 1)
        finally:
            driver.kill()
    assert driver.returncode == -signal.SIGKILL  # The run had not ended by itself.
    expect(page.locator("#status")).to_have_text("dead")
    expect(page.locator("#workers td[data-label='Steps/s']")).to_have_text(["–", "–"])
    with spawn(*endless, "run.resume=true") as driver:  # It does not evaluate, so it cannot warn anew.
        try:
            expect(page.locator("#status")).to_have_text("running")
            expect(warning).to_be_visible()
        finally:
            driver.terminate()
            output, _ = driver.communicate()
    assert driver.returncode == 128 + signal.SIGTERM, output
    expect(page.locator("#status")).to_have_text("stopped")
    expect(warning).to_be_visible()
    seconds = round(rows(tmp_path)[-1]["seconds"])
    assert seconds > summary(tmp_path)["seconds"] + 2
    expect(page.locator("#uptime")).to_have_text(
        f"{seconds // 60} min {seconds % 60} s".removeprefix("0 min ")
    )


def test_each_run_shows_its_own_curve_however_deep_it_lies_and_however_small_its_returns(visit, tmp_path):
    curves = {"a/b/c/up": [0.001, 0.00312], "down": [0.005, 0.00312]}
    for name, returns in curves.items():
        made_up_run(tmp_path / name, returns)
    _, page = visit("dashboard", tmp_path)
    drawn = "[...document.querySelectorAll('#charts .chart')].map(chart => chart.data[2].y)"
    for name, returns in curves.items():
        page.locator("#runs").get_by_role("link", name=name).click()
        expect(page.locator("#name")).to_have_text(name)
        assert returns in page.evaluate(drawn)
    expect(page.locator("#evaluation")).to_have_text("0.00312")


def test_the_page_opens_on_the_newest_live_run_stays_there_and_keeps_the_focus(visit, tmp_path):
    for name, status in (("a", None), ("b", None), ("c", "finished")):
        made_up_run(tmp_path / name, [1], status)
    _, page = visit("dashboard", tmp_path)
    expect(page.locator("#name")).to_have_text("b")
    page.locator("#runs").get_by_role("link", name="c").focus()
    made_up_run(tmp_path / "a newer one", [1], None)
    expect(page.locator("#runs a")).to_have_count(4)
    expect(page.locator("#name")).to_have_text("b")
    expect(page.locator("#runs").get_by_role("link", name="c")).to_be_focused()


def test_a_link_to_an_unknown_run_says_so(visit, tmp_path):
    made_up_run(tmp_path / "a", [1])
    _, page = visit("dashboard", tmp_path, fragment="#run=gone")
    expect(page.locator("#missing")).to_contain_text("no run named “gone”")
    expect(page.locator("#run")).to_be_hidden()


def test_a_sweep_is_judged_from_the_dashboard_alone(visit, tmp_path):
    for rate, finals in {0.1: [1, 3], 0.02: [10, 20], 0.003: [4, 6]}.items():
        for seed, final in enumerate(finals):
            made_up_run(tmp_path / f"lr={rate},seed={seed}", [0, final], seed=seed, lr=rate)
    _, page = visit("dashboard", tmp_path, viewport={"width": 1000, "height": 700})

    def column(heading):
        return page.locator(f"#groups td[data-label='{heading}']")

    expect(column("Return")).to_have_text(["15.0", "5", "2"])
    expect(column("Seeds")).to_have_text(["2"] * 3)
    expect(column("Runs")).to_have_text(["lr=0.02 best", "lr=0.003", "lr=0.1"])
    for expected in (["0.003", "0.02", "0.1"], ["0.1", "0.02", "0.003"]):
        page.get_by_role("button", name="algo.lr").click()
        expect(column("algo.lr")).to_have_text(expected)


def test_the_environments_own_measures_get_charts(visit, tmp_path):
    assert train(tmp_path, "env.id=tests.support.own_problems:Dial", "eval.every=100") == 0
    _, page = visit("dashboard", tmp_path)
    for title in ("Cost.pushes in training", "Level in evaluation", "<b>ok in evaluation"):
        expect(page.locator("#charts")).to_contain_text(title)


def test_a_number_that_only_one_row_has_gets_a_chart_and_so_does_the_criterion_among_many(visit, tmp_path):
    made_up_run(tmp_path, [1, 2], measures={"zeal": [3, 4]}, eval={"best_by": "zeal"})
    many = {f"episode/m{i:02}": i for i in range(24)}
    logged = [{}] * 50 + [{"episode/lap °1": 61.5}] + [{}] * 50 + [many]
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.writelines(json.dumps({"env_steps": 300, "episode/return": 1} | row) + "\n" for row in logged)
    _, page = visit("dashboard", tmp_path)
    for title, values in {"Lap °1 in training": [61.5], "Zeal in evaluation": [3, 4]}.items():
        chart = page.locator("#charts .card", has_text=title).locator(".js-plotly-plot")
        assert chart.evaluate("chart => chart.data[2].y") == values
    expect(page.locator("#uncharted")).to_contain_text("metrics.jsonl: m23.")


def test_a_long_return_fits_its_tile_and_a_single_point_has_plain_ticks(visit, tmp_path):
    made_up_run(tmp_path, [-10_987_654.2], every=16_384)
    (tmp_path / "episodes.jsonl").write_text('{"return": -10987654.2}\n{"return": -10987655.9}\n')
    _, page = visit("dashboard", tmp_path, viewport={"width": 320, "height": 740})
    expect(page.locator("#evaluation")).to_have_text("-10,987,654.2")
    expect(page.locator("#charts .xtick")).to_have_text(["16,384"])
    expect(page.locator("#charts .ytick")).to_have_text(["-10,987,654.2"])
    expect(page.locator("#rewards .xtick")).to_have_text(["1", "2"])
    expect(page.locator("#rewards .ytick").first).to_have_text(re.compile(r"^−10,987,65\d $"))
    on_one_line = "figure => figure.scrollWidth <= figure.clientWidth && figure.clientHeight < 40"
    for width in (320, 375, 861):
        page.set_viewport_size({"width": width, "height": 740})
        assert [page.locator(tile).evaluate(on_one_line) for tile in ("#evaluation", "#best")] == [True] * 2
