"""Workers and their hub."""

import json
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from safetensors.numpy import load

from paceline.core.errors import UsageError
from paceline.platform.cli import main
from paceline.platform.hub.assignment import PROTOCOL, worker_plan
from paceline.platform.hub.wire import unpack
from paceline.platform.storage.bundles import BundleSeries
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.web.access import TOKEN_VARIABLE
from tests.support.commands import (
    ENDLESS,
    FAULTY,
    ROOT,
    checkpoint,
    events,
    rows,
    spawn,
    summary,
    wait_until,
)
from tests.support.servers import TOKEN, Server

RAISING = f"env.id={FAULTY}:Raising-v0"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)


def join(hub, folder, *arguments):
    return main(["join", hub.url, f"run.dir={folder}", *arguments])


def join_no_hub(folder, *arguments):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        return main(["join", url, "--wait=0", f"run.dir={folder}", *arguments])


def merges(hub):
    return hub.upload(hub.get("/download").content).json()["version"] - 1


@pytest.mark.parametrize("merge", ["average", "add"])
def test_the_task_is_learned_though_the_hub_and_a_worker_are_killed(tmp_path, capsys, merge):
    folder = tmp_path / "hub"
    command = (
        "hub",
        f"run.dir={folder}",
        "experiment=rainbow_cartpole",
        "learner.group=4",
        "algo.batch_size=64",
        "eval.every=null",
        "run.target_return=null",
        f"--merge={merge}",
    )

    def returns(name):
        return [episode["return"] for episode in rows(folder, "episodes") if episode["worker"] == name]

    with ExitStack() as stack:
        hub = stack.enter_context(closing(Server(*command)))
        workers = {
            name: spawn("join", hub.url, "--name", name, "--sync-seconds=0", f"run.dir={tmp_path / name}")
            for name in "ab"
        }
        for worker in workers.values():
            stack.callback(lambda worker=worker: worker.poll() is None and worker.kill())
        wait_until(lambda: returns("a") and returns("b"))
        hub.close()
        wait_until(lambda: all("unreachable" in events(tmp_path / name) for name in "ab"))
        alone = len(rows(tmp_path / "a", "episodes"))
        wait_until(lambda: len(rows(tmp_path / "a", "episodes")) > alone)
        workers["b"].kill()
        hub = stack.enter_context(closing(Server(*command, port=hub.port)))
        wait_until(lambda: "The hub is back" in events(tmp_path / "a"))
        # The episodes that it played alone say nothing of the target. Each later one begins with a download.
        earlier = len(returns("a"))
        wait_until(lambda: len(returns("a")) >= earlier + 5)
        wait_until(lambda: min(returns("a")[-5:]) >= 150, 240)  # At random, an episode lasts 22 steps.
        workers["a"].terminate()
        assert workers["a"].wait(60) == 143

        assert join(hub, tmp_path / "late", "run.episodes=5", "replay.warmup=5000") == 0
        assert np.mean([episode["return"] for episode in rows(tmp_path / "late", "episodes")]) > 80
        assert summary(tmp_path / "late")["updates"] == 0
    capsys.readouterr()
    assert main(["eval", str(folder), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] > 100


@pytest.mark.parametrize("task", [("algo=td3", "env=pendulum"), ("algo=a3c",)], ids=" ".join)
def test_a_late_joiner_starts_from_the_target(tmp_path, task):
    with closing(Server("hub", f"run.dir={tmp_path / 'hub'}", *ENDLESS, *task)) as hub:
        first = load(hub.get("/download").content)
        assert join(hub, tmp_path / "early", "run.steps=300", "algo.lr=0.01") == 0
        target = load(hub.get("/download").content)
        assert any(not np.array_equal(first[name], array) for name, array in target.items())
        assert join(hub, tmp_path / "late", "run.steps=1", "actors.rollout=1") == 0
    started_from = checkpoint(tmp_path / "late").read("state")["learner"]["tensors"]
    np.testing.assert_equal({name: started_from[name] for name in target}, target)


def test_a_hub_evaluates_and_at_its_limit_ends_its_workers_and_itself(tmp_path):
    settings = *ENDLESS, "run.steps=600", "eval.every=100", "--merge=add"
    with closing(Server("hub", f"run.dir={tmp_path / 'hub'}", *settings)) as hub:
        assert join(hub, tmp_path / "worker", "--sync-seconds=0", "run.seconds=100") == 0
        assert hub.process.wait(50) == 0
    result, last = (
        summary(tmp_path / "hub"),
        [row for row in rows(tmp_path / "hub") if "eval/return" in row][-1],
    )
    best = Checkpoints(tmp_path / "hub", pytest.fail).best().manifest
    assert (result["status"], result["eval_return"]) == ("finished", best["score"]["return"])
    assert result["eval_interval"][0] <= result["eval_return"] <= result["eval_interval"][1]
    assert last["eval/weights_env_steps"] == result["env_steps"] >= 600
    assert "The hub has reached its limit" in events(tmp_path / "worker")
    assert main(["eval", str(tmp_path / "hub"), "--best"]) == 0


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with closing(Server("hub", f"run.dir={folder}", *ENDLESS, RAISING, "env.kwargs.switch=fire")) as hub:
        yield hub


def test_short_episodes_sync_at_a_bounded_rate(hub, tmp_path):
    before = merges(hub) + 1
    assert join(hub, tmp_path / "slow", RAISING, "run.episodes=20", "--sync-seconds", "600") == 0
    assert merges(hub) - before == 2  # after the first episode, and at the end
    assert (
        join(hub, tmp_path / "eager", RAISING, "run.episodes=20", "actors.rollout=5", "--sync-seconds", "0")
        == 0
    )
    assert merges(hub) - before == 2 + 1 + 20


def test_a_crash_saves_and_uploads(hub, tmp_path, monkeypatch):
    worker = spawn(
        "join",
        hub.url,
        RAISING,
        f"env.kwargs.switch={tmp_path}/fire",
        f"run.dir={tmp_path}",
        "--sync-seconds",
        600,
    )
    wait_until(lambda: any(row["updates"] for row in rows(tmp_path)))
    before = merges(hub) + 1
    (tmp_path / "fire").touch()
    assert "the simulator is on fire" in worker.communicate()[0]
    assert (worker.returncode, merges(hub) - before) == (1, 1)
    assert BundleSeries(tmp_path / "checkpoints", "shared").newest(pytest.fail).read("shared")["trained"]


def test_a_known_worker_starts_without_its_hub_and_a_new_one_says_so(hub, tmp_path, capsys):
    assert join(hub, tmp_path / "known", RAISING, "run.steps=100") == 0
    assert join_no_hub(tmp_path / "known", RAISING, "run.steps=300") == 0
    assert join_no_hub(tmp_path / "new", RAISING) == 2
    assert summary(tmp_path / "known")["env_steps"] >= 300
    assert "Going on from the local copy" in events(tmp_path / "known")
    assert "Cannot reach a hub" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "token", "expected"),
    [
        ((), TOKEN, "If you trust it, add it as env.id"),
        ((RAISING,), "wrong", "refuses the token"),
        ((RAISING, "algo.hidden=[9]"), TOKEN, "algo.hidden shapes the network"),
        ((RAISING, "env.frame_stack=2"), TOKEN, "other observations or actions than the hub's"),
        ((RAISING, "runtime.name=ray"), TOKEN, "cannot be changed here"),
    ],
)
def test_a_worker_refuses_to_start(hub, tmp_path, capsys, monkeypatch, arguments, token, expected):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    assert join(hub, tmp_path, *arguments) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize(
    "env",
    [
        {"id": "this:CartPole-v1"},
        {"id": "GymV26Environment-v0", "kwargs": {"env_id": "this"}},
        {"id": "paceline/GymTorcs-v0", "kwargs": {"patched_torcs": True}},
        {"id": "paceline/Torcs-v0", "kwargs": {"backend": "scr"}},
        {"id": "Ant-v5", "kwargs": {"xml_file": "/tmp/plugin.xml"}},
        {"id": "CartPole-v1", "kwargs": {"render_mode": "${oc.env:HOME}"}},
    ],
)
def test_a_hub_cannot_name_code_files_or_hosts(env):
    with pytest.raises(UsageError, match=r"If you (trust|agree)"):
        worker_plan({"protocol": PROTOCOL, "settings": {"env": env}}, {}, "worker")
    assert "this" not in sys.modules


@pytest.mark.parametrize(("protocol", "advice"), [(1, "on the hub"), (PROTOCOL + 1, "on this machine")])
def test_a_worker_says_which_side_to_upgrade(protocol, advice):
    with pytest.raises(UsageError, match=f"Upgrade Paceline {advice}"):
        worker_plan({"protocol": protocol, "settings": {}}, {}, "worker")


def test_a_hub_has_no_say_over_folders_runtimes_or_tracking():
    settings = {"run": {"dir": "/etc"}, "runtime": {"address": "evil:1"}, "wandb": {"entity": "evil"}}
    config = worker_plan(
        {"protocol": PROTOCOL, "spaces": [], "settings": {**settings, "algo": {"lr": 0.5}}}, {}, "worker"
    ).config
    assert (config.run.dir, config.runtime.address, config.wandb.entity, config.algo.lr) == (
        None,
        None,
        None,
        0.5,
    )


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/fixtures/hub-format-*")), ids=lambda path: path.name
)
def test_hubs_and_workers_stored_by_every_release_go_on(tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "stored")
    saved = checkpoint(folder / "hub").read("state")["hub"]
    settings = "--config-dir", folder / "hub", "--config-name", "config", f"run.dir={folder / 'hub'}"
    alone = shutil.copytree(folder / "worker", tmp_path / "alone")
    assert join_no_hub(alone, "run.steps=300") == 0
    assert summary(alone)["env_steps"] >= 300
    with closing(Server("hub", *settings)) as hub:
        np.testing.assert_equal(load(hub.get("/download").content), saved["arrays"])
        assert join(hub, folder / "worker", "--name", "laptop", "--sync-seconds", "600", "run.steps=300") == 0
        assert merges(hub) == saved["version"] + 2
    assert "Resuming" in events(folder / "worker")


def test_a_recurrent_hub_trains_its_workers(tmp_path):
    settings = "algo.recurrent=gru", "algo.sequence_length=4", "algo.hidden=[8]", "replay.warmup=32"
    with closing(Server("hub", f"run.dir={tmp_path / 'hub'}", *settings, "learner.group=1")) as hub:
        assert join(hub, tmp_path / "worker", "run.steps=200") == 0
        assert merges(hub) > 0
    assert summary(tmp_path / "worker")["updates"] > 0


def test_a_worker_keeps_its_work_in_an_endless_episode_and_follows_a_hub_that_is_replaced(tmp_path):
    unending, own = "env.id=tests.support.hub_envs:Unending", tmp_path / "worker"

    def local_copy():
        return BundleSeries(own / "checkpoints", "shared").newest(lambda _: None)

    with ExitStack() as stack:

        def start_hub(name, *settings, port=0):
            command = "hub", f"run.dir={tmp_path / name}", *ENDLESS, unending, *settings
            return stack.enter_context(closing(Server(*command, port=port)))

        def start_worker(*arguments):
            worker = spawn("join", hub.url, unending, f"run.dir={own}", *arguments)
            stack.callback(lambda: worker.poll() is None and worker.kill())
            return worker

        hub = start_hub("first")
        worker = start_worker("--sync-seconds=600")
        wait_until(lambda: any(row["env_steps"] > 700 for row in rows(own)))  # These take over 7 s.
        killed_at = time.time()
        worker.kill()
        worker.wait()
        assert killed_at - (local_copy().path / "manifest.json").stat().st_mtime < 5
        told, kept = unpack(hub.get("/download").content)[1].updates, local_copy().manifest["note"]["updates"]

        worker = start_worker()
        wait_until(lambda: unpack(hub.get("/download").content)[1].updates >= told + kept)
        hub.close()
        hub = start_hub("second", "algo.hidden=[4]", port=hub.port)
        wait_until(lambda: unpack(hub.get("/download").content)[1].updates)
        worker.send_signal(signal.SIGHUP)
        assert worker.wait(60) == 129
        hub.process.send_signal(signal.SIGHUP)
        assert hub.process.wait(60) == 129
    assert checkpoint(tmp_path / "second").manifest["progress"]["updates"] == summary(own)["updates"]
    [earlier] = own.glob("earlier-*")
    assert (summary(earlier)["updates"] > 0, summary(own)["status"]) == (True, "stopped")
