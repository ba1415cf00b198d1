"""The dashboard and the report of a replay run on Ray, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.platform.runtimes.ray.driving import workers
from tests.support.commands import ENDLESS, spawn, summary

PATIENCE = 300  # Ray's workers have a low priority, so on a busy machine they take minutes to start.


@pytest.mark.timeout(900)
def test_a_replay_run_on_ray_shows_its_replaced_workers_and_then_its_score(visit, open_report, tmp_path):
    run, switch = tmp_path / "run", tmp_path / "switch"
    _, page = visit("dashboard", run)
    env = "env.id=tests.support.switched:PaysOnceSwitched", f"env.kwargs.switch={switch}"
    settings = "algo=rainbow", *env, *ENDLESS, "run.seconds=900", "run.target_return=5", "eval.every=300"
    restarted = page.locator("#workers tr", has=page.locator("[data-label=Restarts]", has_text="1"))
    with spawn("train", *settings, f"run.dir={run}") as driver:
        try:
            expect(page.locator("#charts")).to_contain_text("Evaluation return", timeout=1000 * PATIENCE)
            names = ["actor 0", "actor 1", "shard 0", "shard 1", "evaluator", "learner"]
            assert sorted(page.locator("#workers td:first-child").all_inner_texts()) == sorted(names)
            expect(page.locator("#bottleneck")).to_have_text(re.compile("The learner|The actors|Balanced"))
            expect(page.locator("#evaluation")).to_have_text("0")
            expect(page.locator("#interval")).to_have_text("in the latest evaluation")

            for kind in ("ShardWorker", "ActorWorker"):
                workers(kind, driver)[0].kill()
            expect(restarted).to_have_count(2, timeout=1000 * PATIENCE)
            for name in ("shard", "actor"):
                expect(restarted.filter(has_text=name)).to_have_count(1)
                expect(page.locator("#events")).to_contain_text(re.compile(rf"{name} \d", re.IGNORECASE))
            # The new actor collects, and the new shard fills.
            rate = restarted.filter(has_text="actor").locator("[data-label='Steps/s']")
            expect(rate).to_have_text(re.compile("^[1-9]"), timeout=1000 * PATIENCE)
            expect(page.locator("#fill")).to_have_text(re.compile(r"^([6-9]\d|100)%"))

            switch.touch()
            said, _ = driver.communicate(timeout=PATIENCE)
        finally:
            if driver.poll() is None:
                driver.terminate()
                driver.communicate()
    assert driver.returncode == 0, said
    expect(page.locator("#status")).to_have_text("finished")
    expect(page.locator("#evaluation")).to_have_text("5")
    expect(page.locator("#interval")).to_have_text("95% interval 5 to 5")
    expect(page.locator("#steps")).to_have_text(f"{summary(run)['env_steps']:,}")
    expect(restarted).to_have_count(2)

    report = open_report(run)
    expect(report.locator("#scores td")).to_contain_text(["run", "finished", "1", "5", "5 to 5"])
    curve = report.locator(".js-plotly-plot").first.evaluate("chart => chart.data[2].y")
    assert (curve[0], curve[-1]) == (0, 5)
