"""The dashboard and the report of a run on Ray, in headless Chromium."""

import re

from playwright.sync_api import expect

from paceline.platform.cli import main
from tests.support.commands import TINY, spawn


def test_a_run_on_ray_shows_its_workers_a_restart_and_its_end(visit, tmp_path):
    _, page = visit("dashboard", tmp_path / "run")
    settings = *TINY, "run.steps=null", "run.seconds=200", "eval.every=500"
    with spawn("train", *settings, f"run.dir={tmp_path}/run") as driver:
        try:
            expect(page.locator("#charts")).to_contain_text("Evaluation return", timeout=120_000)
            names = ["actor 0", "actor 1", "shard 0", "shard 1", "evaluator", "learner"]
            assert sorted(page.locator("#workers td:first-child").all_inner_texts()) == sorted(names)
            expect(page.locator("#bottleneck")).to_have_text(re.compile("The learner|The actors|Balanced"))
            family = driver.children(recursive=True)
            next(p for p in family if " ".join(p.cmdline()).startswith("ray::ShardWorker")).kill()
            expect(page.locator("#workers td[data-label=Restarts]", has_text="1")).to_have_count(1)
        finally:
            driver.terminate()
            driver.communicate()
    expect(page.locator("#status")).to_have_text("stopped")
    expect(page.locator("#events li").first).to_contain_text("Stopped after")

    assert main(["report", str(tmp_path / "run"), "--out", str(tmp_path / "report.html")]) == 0
    with page.context.browser.new_page() as report:
        report.goto((tmp_path / "report.html").as_uri())
        expect(report.locator("#steps .legendtext")).to_have_text("run")
