"""A hub's page, in a real browser."""

import re
from contextlib import closing

import pytest
import requests
from playwright.sync_api import expect
from safetensors.numpy import load

from paceline.platform.cli import main
from paceline.platform.hub.wire import SyncHeader, pack
from paceline.web.access import TOKEN_VARIABLE
from tests.support.commands import ENDLESS, checkpoint, events, rows, spawn, summary, wait_until
from tests.support.servers import BEARER, TOKEN, Server

SCRIPT = "<img src=x onerror=window.hit=1>"
LOSS = f"Q1 {SCRIPT} loss"
SIGN, REPORTING = "env.id=tests.support.known_answers:Sign", "env.id=tests.support.hub_envs:Reporting"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)


def test_two_workers_of_one_name_learn_tiny_rewards_and_the_page_shows_the_end(visit, tmp_path):
    folder, small = tmp_path / "hub", ("algo.hidden=[32]", "replay.warmup=200", "replay.ratio=16")
    limits = "run.steps=8000", "eval.every=4000", "env.kwargs.pay=1e-5"
    hub, page = visit("hub", f"run.dir={folder}", "algo=rainbow", SIGN, *small, *limits)
    join = "join", hub.url, SIGN, "--name=twin"
    # The first twin idles, so that the second surely finds the hub still running.
    idle = "env.id=tests.support.hub_envs:Idling", "actors.rollout=4", "--sync-seconds=600"
    with spawn(*join, *idle, f"run.dir={tmp_path / 'a'}") as first:
        try:
            expect(page.locator("#workers td:first-child")).to_have_text(["twin"])
            assert main([*join, "--sync-seconds=0.1", "run.seconds=200", f"run.dir={tmp_path / 'b'}"]) == 0
            assert (first.wait(60), hub.process.wait(60)) == (0, 0)
        finally:
            if first.poll() is None:
                first.kill()
    assert all("The hub has reached its limit" in events(tmp_path / name) for name in "ab")
    assert summary(folder)["eval_return"] > 9e-5  # Chance is 5e-5.
    expect(page.locator("#gone")).to_be_visible()
    expect(page.locator("#status")).to_have_text("finished")
    assert float(page.locator("#evaluation").inner_text()) == pytest.approx(
        summary(folder)["eval_return"], 0.01
    )
    expect(page.locator("#workers td:first-child")).to_have_text(["twin stopped", "twin (2) stopped"])


def test_the_page_names_what_went_wrong_on_a_worker_and_keeps_it_across_a_restart(visit, tmp_path):
    folder = tmp_path / "hub"
    command = "hub", f"run.dir={folder}", *ENDLESS, REPORTING
    hub, page = visit(*command)
    expect(page.locator("#status")).to_have_text("running")
    arrays = load(hub.get("/download").content)
    for name in (SCRIPT, "b"):
        note = SyncHeader(worker=name, steps=30, episodes=[(12.5, 10)], updates=1, metrics={LOSS: 0.5})
        hub.upload(pack(arrays, note)).raise_for_status()
    requests.post(f"{hub.url}/leave", json={"worker": "b"}, headers=BEARER).raise_for_status()
    with pytest.raises(RuntimeError, match="licence"):
        main(
            ["join", hub.url, "--name=laptop", REPORTING, "env.kwargs.lasts=100", f"run.dir={tmp_path / 'w'}"]
        )

    workers, reason = (
        page.locator("#workers td:first-child"),
        "RuntimeError: the <b>licence</b> server went away",
    )
    failed = re.compile(rf"laptop failed\s*{reason}")
    warnings = [re.compile("Worker laptop warns: .*(nan|NaN)"), f"Worker laptop failed: {reason}"]
    expect(workers).to_have_text([SCRIPT, "b stopped", failed])
    expect(page.locator("#warnings li")).to_have_text(warnings)
    expect(page.locator("#charts")).to_contain_text("Peak in training")
    expect(page.locator("#charts")).to_contain_text(LOSS)
    expect(page.locator("#best")).to_have_text("12.5")
    assert {row["episode/peak"] for row in rows(folder) if "episode/peak" in row} == {7}

    wait_until(lambda: "laptop failed" in str(checkpoint(folder).manifest))
    hub.close()
    expect(page.locator("#status")).to_have_text("offline")
    with closing(Server(*command, port=hub.port)):
        expect(workers).to_have_text([f"{SCRIPT} silent", "b stopped", failed])
        expect(page.locator("#status")).to_have_text("running")
        expect(page.locator("#warnings li")).to_have_text(warnings)
    expect(page.locator("#balance")).to_be_hidden()
    assert page.evaluate("window.hit") is None
