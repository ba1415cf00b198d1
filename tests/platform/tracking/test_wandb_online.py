"""The real wandb client and commands against a server of our own."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import psutil
import pytest
import yaml

from paceline.platform.config.agent_flags import as_overrides
from paceline.platform.tracking import wandb_process
from tests.support.commands import (
    ENDLESS,
    ROOT,
    TINY,
    events,
    is_gone,
    rows,
    spawn,
    summary,
    train,
    wait_until,
)
from tests.support.fake_wandb import KEY, FakeWandb
from tests.support.wandb_files import wandb_runs

LONG_RUN = "train", "runtime=inline", *ENDLESS, "run.seconds=150", "checkpoint.seconds=1"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The user has logged in to it, and has set no mode."""
    with FakeWandb() as server:
        (tmp_path / ".netrc").write_text(f"machine 127.0.0.1:{server.server_port} login user password {KEY}")
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def wandb(*arguments):
    subprocess.run([sys.executable, "-m", "wandb", *map(str, arguments)], check=True, timeout=120)


def relays(folder):
    log = str(folder / "wandb" / "output.log")
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if any(file.path == log for file in process.open_files()) else []
    return found


def test_a_user_who_is_logged_in_gets_every_row_in_wandbs_own_project(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    assert train(tmp_path / "run") == 0
    [(run_id, run)] = server.runs.items()
    assert (run["project"], run["displayName"]) == ("mine", "run")
    assert server.history(run_id) == rows(tmp_path / "run")


@pytest.mark.parametrize(("choice", "kept"), [("offline", 1), ("disabled", 0), ("dryrun", 1), ("logout", 1)])
def test_no_request_is_made_against_the_users_wish(server, tmp_path, monkeypatch, choice, kept):
    if choice == "dryrun":
        monkeypatch.setenv("WANDB_MODE", choice)
    elif choice == "logout":
        (tmp_path / ".netrc").unlink()
        assert train(tmp_path / "refused", "wandb.mode=online") == 2
    else:
        wandb(choice)
    server.requests.clear()
    assert train(tmp_path / "run") == 0
    assert (server.requests, len(wandb_runs(tmp_path)), summary(tmp_path / "run")["warnings"]) == (
        [],
        kept,
        [],
    )


def test_an_unreachable_server_is_named_while_training_and_the_rows_are_kept(server, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {"WANDB_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "WANDB_API_KEY": KEY}
        with spawn(*LONG_RUN, f"run.dir={tmp_path}/run", env=environment) as driver:
            wait_until(lambda: "kept offline" in events(tmp_path / "run"))
            driver.terminate()
            driver.communicate()
    assert len(wandb_runs(tmp_path)[0].history) == len(rows(tmp_path / "run"))


def test_a_server_that_hangs_does_not_hold_up_training(server, tmp_path, monkeypatch):
    monkeypatch.setattr(wandb_process, "FINISH_SECONDS", 4)
    with socket.create_server(("127.0.0.1", 0)) as silent:  # It takes connections and never answers.
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        assert train(tmp_path / "run") == 0
    assert "wandb did not finish" in events(tmp_path / "run")
    assert rows(tmp_path / "run")[-1]["env_steps"] == summary(tmp_path / "run")["env_steps"] == 208
    wait_until(lambda: not relays(tmp_path / "run"), 20)


@pytest.mark.parametrize("victims", ["descendants", "everything"])
def test_no_row_is_lost_to_a_kill(server, tmp_path, victims):
    """`ray job stop` kills the driver's descendants. A lost node takes the relay too."""
    folder = tmp_path / "run"
    with spawn(*LONG_RUN, f"run.dir={folder}") as driver:
        wait_until(lambda: server.runs and any(folder.glob("checkpoints/state-*")))
        family = [
            driver,
            *driver.children(recursive=True),
            *(relays(folder) if victims == "everything" else []),
        ]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    wait_until(lambda: all(map(is_gone, family)) and not relays(folder))
    [run_id] = server.runs
    if victims == "everything":
        assert train(folder, "run.resume=true") == 0
        undone = rows(folder, "metrics.undone")
        sent = [row for row in server.history(run_id) if row not in undone]
        assert [row for row, _ in groupby(sent)] == rows(folder)
        assert len(sent) <= len(rows(folder)) + 1  # The last row before the kill may be sent again.
    else:
        assert server.history(run_id) == rows(folder)


def test_a_resume_sends_a_row_that_only_the_summary_had_reached(server, tmp_path):
    """The client may send its summary apart from its history, and a kill can come between the two."""
    folder = tmp_path / "run"
    assert train(folder, "wandb.mode=online", "eval.every=100") == 0
    [run_id] = server.runs
    history = server.files[run_id]["wandb-history.jsonl"]
    del history[max(history)]
    (folder / "wandb" / f"delivered-{run_id}.txt").write_text("0.0")
    assert train(folder, "wandb.mode=online", "run.resume=true", "run.steps=400") == 0
    assert server.history(run_id) == rows(folder)


def test_an_offline_run_that_was_resumed_is_one_whole_run_once_synced(server, tmp_path):
    for steps in (200, 400):
        assert train(tmp_path / "run", "wandb.mode=offline", "run.resume=true", f"run.steps={steps}") == 0
    wandb("sync", *sorted(tmp_path.glob("run/wandb/offline-run-*")))
    [run_id] = server.runs
    assert server.history(run_id) == rows(tmp_path / "run")


def test_wandb_agent_runs_a_sweep_with_its_default_arguments(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    server.sweep_config = {
        "method": "grid",
        "command": ["paceline", "train", "runtime=inline", *TINY, "${args}"],
    }
    for run_id, rate in (("first", 1e-05), ("second", 0.01)):
        values = {"algo.lr": rate, "algo.hidden": [4, 4], "algo.noisy": False, "run.target_return": None}
        arguments = {key: {"value": value} for key, value in values.items()}
        server.trials.append({"type": "run", "run_id": run_id, "program": "", "args": arguments})
    wandb("agent", "--count", 2, "team/sweeps/s")
    for run_id, folder in zip(("first", "second"), sorted(tmp_path.glob("runs/*")), strict=True):
        assert (server.runs[run_id]["sweep"], server.history(run_id)) == ("s", rows(folder))
    algo = yaml.safe_load((folder / "config.yaml").read_text())["algo"]
    assert (algo["lr"], algo["hidden"], algo["noisy"]) == (0.01, [4, 4], False)


@pytest.mark.parametrize(
    ("argument", "overrides"),
    [
        ("--algo=ppo", ["algo=ppo"]),
        ("--env.id=ALE/Pong-v5", ["env.id=ALE/Pong-v5"]),
        ("--algo={'name': 'td3', 'hidden': [8, 8]}", ["algo.name=td3", "algo.hidden=[8,8]"]),
        ("--env.wrappers=[{'name': 'a:B', 'limit': None}]", ['env.wrappers=[{name:"a:B",limit:null}]']),
        ("--config-name=mine", ["--config-name=mine"]),
    ],
)
def test_an_agents_argument_becomes_overrides(argument, overrides):
    assert as_overrides(argument) == overrides
