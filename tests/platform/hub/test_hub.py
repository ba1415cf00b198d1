"""A real hub process, and uploads made by hand."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import load, save

from paceline.platform.hub.wire import SyncHeader, pack, size_limit, unpack
from tests.support.commands import ENDLESS, checkpoint, rows, wait_until
from tests.support.servers import TOKEN, Server
from tests.support.wandb_files import wandb_runs

TAU = 0.25
BIAS = "model.network.value.output.bias"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with closing(Server("hub", "--tau", TAU, f"run.dir={folder}", *ENDLESS, "algo.atoms=51")) as hub:
        yield hub


def target(hub):
    return unpack(hub.get("/download").content)


def test_the_merge_is_exact(hub):
    before, _ = target(hub)
    rng = np.random.default_rng(0)
    # Statistics and the unit of rewards have rules of their own, and tests.
    worker = before | {
        name: np.array(rng.random(array.shape), array.dtype)
        for name, array in before.items()
        if not name.startswith(("model.inputs.", "model.rewards."))
    }
    hub.upload(save(worker)).raise_for_status()
    after, _ = target(hub)
    assert not any("optimizer" in name for name in after)
    for name, array in after.items():
        mixed = TAU * worker[name] + (1 - TAU) * before[name]
        expected = before[name] if worker[name] is before[name] else mixed
        np.testing.assert_array_equal(array, expected, name, strict=True)


def test_concurrent_uploads_lose_none(hub):
    """Each upload marks a number of its own, which later merges then shrink by 1 - τ each."""
    arrays, before = target(hub)

    def upload(i):
        marked = {**arrays, BIAS: np.eye(51, dtype=np.float32)[i]}
        return hub.upload(pack(marked, SyncHeader(worker=f"w{i}"))).json()["version"]

    with ThreadPoolExecutor(16) as pool:
        versions = np.array(list(pool.map(upload, range(32)))) - before.version
    assert sorted(versions) == list(range(1, 33))
    expected = TAU * (1 - TAU) ** (32 - versions) + (1 - TAU) ** 32 * arrays[BIAS][:32]
    np.testing.assert_allclose(target(hub)[0][BIAS][:32], expected, rtol=1e-5)


BAD_UPLOADS = {
    "no token": (401, lambda arrays: {"body": save(arrays), "headers": {}}),
    "wrong token": (401, lambda arrays: {"body": save(arrays), "headers": {"Authorization": "Bearer no"}}),
    "wrong shape": (400, lambda arrays: {"body": save({**arrays, BIAS: arrays[BIAS][:1]})}),
    "wrong type": (400, lambda arrays: {"body": save({**arrays, BIAS: arrays[BIAS].astype(float)})}),
    "missing tensor": (400, lambda arrays: {"body": save({BIAS: arrays[BIAS]})}),
    "nan": (400, lambda arrays: {"body": save({**arrays, BIAS: arrays[BIAS] * np.nan})}),
    "truncated": (400, lambda arrays: {"body": save(arrays)[:-10]}),
    "empty": (400, lambda arrays: {"body": b""}),
    "nan return": (400, lambda arrays: {"body": save(arrays, {"note": '{"episodes": [[NaN, 1]]}'})}),
    "escape in warning": (400, lambda arrays: {"body": save(arrays, {"note": '{"warnings": {"a": "\\r"}}'})}),
    "other assignment": (409, lambda arrays: {"body": pack(arrays, SyncHeader(assignment="other"))}),
    "escape in name": (400, lambda arrays: {"body": save(arrays, {"note": '{"worker": "\\u001b[2J"}'})}),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_leaves_the_target_untouched(hub, case):
    before = hub.get("/download").content
    status, make = BAD_UPLOADS[case]
    assert (
        hub.upload(**make({name: np.asarray(a + 1) for name, a in load(before).items()})).status_code
        == status
    )
    assert hub.get("/download").content == before


@pytest.mark.parametrize(("framing", "status"), [("declared", 413), ("chunked", 413), ("stalled", 408)])
def test_an_oversized_or_unfinished_body_is_refused_without_waiting_for_its_end(hub, framing, status):
    before = hub.get("/download").content
    limit = size_limit(load(before))
    assert f"up to {limit:,} bytes" in hub.said
    rest = {
        "declared": f"Content-Length: {limit + 1}\r\n\r\n".encode(),
        "chunked": f"Transfer-Encoding: chunked\r\n\r\n{limit + 9:x}\r\n".encode() + bytes(limit + 1),
        "stalled": f"Content-Length: {len(before)}\r\n\r\n".encode() + before[:100],
    }
    with socket.create_connection(("127.0.0.1", hub.port), timeout=30) as line:
        line.sendall(
            f"POST /upload HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
            + rest[framing]
        )
        assert line.recv(12) == f"HTTP/1.1 {status}".encode()
    assert hub.get("/download").content == before


def test_even_on_loopback_every_route_needs_the_token_and_the_link_opens_only_the_page(hub):
    paths, key = ("/", "/state", "/download", "/task"), "?" + hub.link.partition("?")[2]
    assert [hub.get(path, headers={}).status_code for path in paths] == [401] * 4
    assert [hub.get(path + key, headers={}).status_code for path in paths] == [200, 200, 401, 401]
    assert TOKEN not in hub.said
    assert key[5:] not in hub.get("/state").text
    assert {connection.laddr.ip for connection in hub.process.net_connections()} == {"127.0.0.1"}


def test_a_killed_hub_comes_back_with_its_target_and_logs_to_wandb(tmp_path):
    command = "hub", f"run.dir={tmp_path}", *ENDLESS
    with closing(Server(*command)) as hub:
        arrays, _ = target(hub)
        hub.upload(pack({**arrays, BIAS: arrays[BIAS] + 1}, SyncHeader(steps=5, episodes=[(1, 5)])))
        merged = target(hub)
        wait_until(lambda: any("00002" in path.name for path in (tmp_path / "checkpoints").iterdir()), 5)
    with closing(Server(*command, "wandb.mode=offline")) as hub:
        np.testing.assert_equal(target(hub), merged)
        hub.upload(
            pack(arrays, SyncHeader(steps=7, updates=2, episodes=[(3, 7)], metrics={"critic_loss": 0.5}))
        )
        hub.process.terminate()
        assert hub.process.wait(60) == 143
    assert checkpoint(tmp_path).read("state")["hub"]["version"] == 2
    assert [episode["return"] for episode in rows(tmp_path, "episodes")] == [1, 3]
    earlier, row = (row for row in wandb_runs(tmp_path)[0].history if "episode/return" in row)
    assert (earlier["env_steps"], earlier["episode/return"]) == (5, 1)  # It was logged while wandb was off.
    assert (row["env_steps"], row["episode/return"], row["learner/critic_loss"]) == (12, 3, 0.5)
