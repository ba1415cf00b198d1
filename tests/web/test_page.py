"""The page in headless Chromium."""

import shutil
from contextlib import ExitStack, closing

import pytest
import safetensors.numpy
from playwright.sync_api import expect, sync_playwright

from paceline.platform.cli import main
from paceline.web.wire import Note, pack
from tests.support.commands import TINY, require, summary, train
from tests.support.servers import Server

SCRIPT = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a new server's page. It must raise no error and ask for nothing from anywhere else."""
    problems = []
    with ExitStack() as stack:

        def open_page(*command, **page_options):
            server = stack.enter_context(closing(Server(*command)))
            page = stack.enter_context(closing(browser.new_page(**page_options)))
            page.on("pageerror", lambda error: problems.append(error))
            page.on(
                "request", lambda request: request.url.startswith(server.url) or problems.append(request.url)
            )
            page.goto(server.url)
            return server, page

        yield open_page
    assert problems == []


def points(page):
    return page.evaluate("document.getElementById('rewards').data[2].x.length")


def test_a_sweep_appears_live_and_fits_a_phone(visit, tmp_path):
    _, page = visit("dashboard", tmp_path, viewport={"width": 375, "height": 740})
    expect(page.locator("#empty")).to_be_visible()
    train(tmp_path / "first", "algo=td3", "env=pendulum", "run.steps=1000")
    expect(page.locator("#status")).to_have_text("finished")
    expect(page.locator("#episodes")).to_have_text("4")
    expect(page.locator("#charts")).to_contain_text("Critic loss")
    expect(page.locator("#workers tr")).to_have_count(2)
    assert points(page) == 4

    train(tmp_path / "<b>second", "algo=a3c")
    expect(page.locator("#runs a")).to_have_text(["<b>second", "first"])
    for run, algorithm in (("first", "td3"), ("<b>second", "a3c")):
        page.get_by_role("link", name=run).click()
        expect(page.locator("#config")).to_contain_text(f"name: {algorithm}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_hubs_page_updates_and_shows_a_workers_name_as_text(visit, tmp_path):
    hub, page = visit("hub", f"run.dir={tmp_path}", *TINY)
    expect(page.locator("#status")).to_have_text("running")
    arrays = safetensors.numpy.load(hub.get("/download").content)
    hub.upload(pack(arrays, Note(worker=SCRIPT, steps=30, episodes=[(12.5, 10), (3, 20)]))).raise_for_status()
    expect(page.locator("#workers td").first).to_have_text(SCRIPT)
    expect(page.locator("#events")).to_contain_text(f"{SCRIPT} joined")
    expect(page.locator("#best")).to_have_text("12.5")
    assert page.evaluate("window.hit") is None
    hub.close()
    expect(page.locator("#status")).to_have_text("offline")


def test_a_million_episodes_reach_the_page_as_a_few_hundred_points(visit, tmp_path):
    (tmp_path / "metrics.jsonl").touch()
    (tmp_path / "episodes.jsonl").write_text("".join(f'{{"return": {i}}}\n' for i in range(1_000_000)))
    server, page = visit("dashboard", tmp_path)
    expect(page.locator("#episodes")).to_have_text("1,000,000")
    expect(page.locator("#best")).to_have_text("999,999")
    assert 250 <= points(page) <= 500
    assert len(server.get("/state").content) < 50_000


def test_a_report_pools_seeds_works_offline_and_shows_names_as_text(browser, tmp_path):
    assert train(tmp_path / "sweep", "-m", "algo=a3c,ppo", "seed=0,1", "eval.every=100") == 0
    hostile = SCRIPT.replace("/", "")
    assert train(tmp_path / "odd", "eval.every=100", "env.id=Acrobot-v1") == 0
    assert train(tmp_path / "sweep/unevaluated") == 0
    odd, out = (tmp_path / "odd").rename(tmp_path / hostile), tmp_path / "report.html"
    assert main(["report", str(tmp_path / "sweep"), str(odd), "--out", str(out)]) == 0

    with closing(browser.new_page()) as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url == out.as_uri() or problems.append(request.url))
        page.goto(out.as_uri())
        for chart in ("steps", "seconds"):
            expect(page.locator(f"#{chart} .legendtext").last).to_have_text(hostile)
        cells = page.locator("#scores tr", has_text="algo=ppo").locator("td").all_inner_texts()
        finals = [summary(run)["eval_return"] for run in tmp_path.glob("sweep/algo=ppo*")]
        assert (cells[2], float(cells[3])) == ("2", pytest.approx(sum(finals) / 2, abs=0.06))
        differing = page.locator("#settings td:first-child").all_inner_texts()
        assert {"algo.name", "env.id"} <= set(differing) and not {"seed", "run.dir", "algo.gamma"} & set(
            differing
        )
        expect(page.get_by_text("unevaluated is left out")).to_be_visible()
        assert (problems, page.evaluate("window.hit")) == ([], None)
