"""A served policy against `paceline.load`, with many sessions at once."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import httpx
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box

import paceline
from paceline.actors.callers import Stepped
from paceline.core.protocols import Decision
from paceline.envs.actions import ActionCodec
from paceline.platform.cli import main
from paceline.platform.deploy import served
from paceline.platform.serving import sessions, stored_policy
from paceline.web.access import TOKEN_VARIABLE
from tests.support.callers import Caller, hosting
from tests.support.commands import ROOT, summary, train, wait_until
from tests.support.input_envs import INPUTS, KNOBS_MASK
from tests.support.own_code import Everything
from tests.support.ports import free_port
from tests.support.servers import BEARER, TOKEN, Server

SWINGS = np.random.default_rng(0).uniform(-1, 1, (6, 5, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def remembering(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "swing"
    memory = "algo.recurrent=gru", "algo.batch_size=64", "env.frame_stack=2", "eval.every=100"
    assert train(run, "algo=ppo", "env=pendulum", "algo.lr=1e-2", *memory) == 0
    return run


def alone(run, episode):
    agent = paceline.load(run)
    return [agent.act(seen, reward=t) for t, seen in enumerate(episode)]


def test_concurrent_sessions_share_a_pass_and_keep_their_own_memory(remembering, monkeypatch):
    sizes, step = [], stored_policy.step_callers
    monkeypatch.setattr(stored_policy, "step_callers", lambda *a: sizes.append(len(a[1])) or step(*a))

    async def play(client, name, episode):
        bodies = [{"session": name, "observation": o.tolist(), "reward": t} for t, o in enumerate(episode)]
        actions = [(await client.post("/act", json=body)).json()["action"] for body in bodies]
        assert (await client.post("/act", json=bodies[0] | {"truncated": True})).json() == {"action": None}
        return actions

    async def play_twice():
        transport = httpx.ASGITransport(paceline.policy_app(remembering))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            for _ in range(2):
                got = await asyncio.gather(*(play(client, str(i), e) for i, e in enumerate(SWINGS)))
                np.testing.assert_allclose(got, expected, atol=1e-5)

    expected = [alone(remembering, episode) for episode in SWINGS]
    assert abs(expected[0][1] - alone(remembering, SWINGS[0, 1:])[0]) > 1e-3  # Memory does matter.
    asyncio.run(play_twice())
    assert sum(sizes) == 60 and max(sizes) > 1


def test_sessions_are_limited_and_lapse(remembering, monkeypatch):
    (first, second, *_), now = alone(remembering, SWINGS[0]), [0.0]
    monkeypatch.setattr(sessions, "monotonic", lambda: now[0])
    with hosting(paceline.policy_app(remembering, sessions=2, idle_seconds=10)) as port:
        a, b, c = (Caller(port, name) for name in "abc")
        assert a.act(SWINGS[0, 0]) == b.act(SWINGS[0, 0]) == pytest.approx(first)
        now[0] = 9
        assert c.post(SWINGS[0, 0])[0] == 429 and b.post([1, 2])[0] == 422
        assert b.act(SWINGS[0, 1], reward=1) == pytest.approx(second)
        now[0] = 11
        assert c.act(SWINGS[0, 0]) == pytest.approx(first) and a.post(SWINGS[0, 0])[0] == 429
        assert c.act(SWINGS[0, 0], terminated=1) is None
        assert a.act(SWINGS[0, 0], reward=1) == pytest.approx(first)


def test_an_overflow_costs_only_its_own_row_its_action():
    chosen = Decision(np.float32([[1], [np.nan], [0]]), {"log_prob": np.float32([0, 0, -np.inf])}, {})
    assert Stepped({}, chosen, None).actions(ActionCodec(Box(0, 4, (1,)))) == [[4], None, None]


def test_callers_that_take_turns_need_sessions(remembering):
    with hosting(paceline.policy_app(remembering)) as port:
        # A new connection for each call, as with curl, is one caller.
        got = [Caller(port).act(seen, reward=t) for t, seen in enumerate(SWINGS[0])]
        np.testing.assert_allclose(got, alone(remembering, SWINGS[0]), atol=1e-5)
        a, b = Caller(port), Caller(port)
        assert [caller.post(SWINGS[0, 0])[0] for caller in (a, b, a)] == [200, 200, 409]


def test_dicts_tuples_images_and_masks_arrive_as_json(tmp_path):
    assert (
        train(tmp_path, "algo=ppo", "env.id=tests.support.own_code:Everything", "env.kwargs.actions=multi")
        == 0
    )
    env, agent = Everything("multi"), paceline.load(tmp_path)
    with hosting(paceline.policy_app(tmp_path)) as port:
        for observation in (env.reset(seed=seed)[0] for seed in range(10)):
            assert Caller(port).act(observation) == agent.act(observation).tolist()


def test_a_nested_mask_in_info_restricts_sampled_actions(tmp_path):
    assert train(tmp_path, "algo=ppo", f"env.id={INPUTS}:Knobs") == 0
    with hosting(paceline.policy_app(tmp_path, stochastic=True)) as port:
        actions = [Caller(port).act([0], info={"action_mask": KNOBS_MASK}) for _ in range(30)]
    assert {(*a["bits"][:2], *a["dials"], a["rest"][1]) for a in actions} == {(0, 1, 1, 0, 3)}
    assert {action["bits"][2] for action in actions} == {0, 1}


def test_each_of_several_policies_is_served_by_its_name(tmp_path, capsys):
    assert train(tmp_path, "algo=ppo", "env.id=tests.support.games:Crew") == 0
    assert main(["serve", str(tmp_path), "--port", "0"]) == 2
    assert "policies picker, mixer" in capsys.readouterr().err
    for name, seen in (("picker", 2), ("mixer", [1, 0])):
        with hosting(paceline.policy_app(tmp_path, policy=name)) as port:
            assert Caller(port).act(seen) == paceline.load(tmp_path, policy=name).act(seen)


def test_it_follows_the_best_and_an_episode_keeps_its_weights(remembering, tmp_path, monkeypatch):
    monkeypatch.setattr(served, "FOLLOW_SECONDS", 0.02)
    run, later, old = tmp_path / "run", tmp_path / "later", alone(remembering, SWINGS[0])
    memory = "algo.recurrent=gru", "algo.batch_size=64", "env.frame_stack=2", "eval.every=9999"
    assert train(later, "algo=ppo", "env=pendulum", "seed=1", "run.steps=400", *memory) == 0
    new = alone(later, SWINGS[0])
    with hosting(paceline.policy_app(run, follow=True)) as port:
        a, b = Caller(port, "a"), Caller(port, "b")
        assert a.request("/health")[0] == a.post(SWINGS[0, 0])[0] == 503
        shutil.copytree(remembering, tmp_path / "copy").rename(run)
        assert a.wait_until_healthy().act(SWINGS[0, 0]) == pytest.approx(old[0])
        next(later.glob("checkpoints/best-*")).rename(run / "checkpoints/best-00000099")
        wait_until(lambda: a.request("/health")[1]["step"] == summary(later)["best_step"])
        assert b.act(SWINGS[0, 0]) == pytest.approx(new[0]) != pytest.approx(old[0])
        assert a.act(SWINGS[0, 1], reward=1) == pytest.approx(old[1])


def test_the_command_needs_neither_ray_nor_the_environment(remembering, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert main(["serve", str(remembering), "--host", "0.0.0.0"]) == 2
    assert "needs a token" in capsys.readouterr().err
    absent = "ray", "gymnasium.envs.classic_control.pendulum"
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({absent}))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Server("serve", remembering, token=TOKEN)) as server:
        assert Caller(server.port).post(SWINGS[0, 0])[0] == 401
        action = Caller(server.port, headers=BEARER).act(SWINGS[0, 0])
        assert action == pytest.approx(alone(remembering, SWINGS[0])[0])
        server.process.terminate()
        assert server.process.wait() in (-signal.SIGTERM, 128 + signal.SIGTERM)


def test_the_onnx_file_says_where_it_is_from(remembering, tmp_path):
    assert main(["export", str(remembering), "--out", str(tmp_path / "policy.onnx")]) == 0
    told = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_modelmeta().custom_metadata_map
    result = summary(remembering)
    assert [told[key] for key in ("run", "algorithm", "env", "weights")] == [
        "swing",
        "ppo",
        "Pendulum-v1",
        "best",
    ]
    assert (int(told["step"]), float(told["score"])) == (result["best_step"], result["eval_return"])
    assert json.loads(told["observation_space"])["high"] == [1, 1, 8] and told["frame_stack"] == "2"
    assert json.loads(told["action_space"]) == {"low": [-2], "high": [2], "shape": [1], "dtype": "float32"}


def test_on_ray_serve_the_example_answers(remembering, monkeypatch):
    # Beside another test, Ray's workers would starve, and Ray Serve would give its proxy up after 15 s.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    monkeypatch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "120")
    script, port = ROOT / "examples/calling_in/on_ray_serve.py", free_port()
    with subprocess.Popen([sys.executable, script, remembering, str(port)], cwd=ROOT) as example:
        try:
            caller = Caller(port, "a").wait_until_healthy(240)
            got = [caller.act(seen, reward=t) for t, seen in enumerate(SWINGS[0])]
            assert caller.post([1, 2])[0] == 422
        finally:
            example.send_signal(signal.SIGINT)
    np.testing.assert_allclose(got, alone(remembering, SWINGS[0]), atol=1e-5)
