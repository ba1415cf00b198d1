"""What the protocol refuses, and how it describes itself. `env=remote` has the same app in front of it."""

import asyncio
import json
import socket

import gymnasium as gym
import httpx
import jsonschema
import numpy as np
import pytest
from fastapi.openapi.models import OpenAPI
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import paceline
from paceline.web.access import TOKEN_VARIABLE
from tests.support.callers import Caller, hosting
from tests.support.commands import train

GOOD = {"gear": 1, "<b>": [0.5, 0.25]}
CALL = {"observation": GOOD, "session": "s", "reward": 1, "info": {"action_mask": [0, 0, 1]}}


class Cab(gym.Env):
    observation_space = spaces.Dict({"gear": spaces.Discrete(2, start=1), "<b>": spaces.Box(0, np.inf, (2,))})
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return GOOD, {"action_mask": np.int8([1, 1, 1])}

    def step(self, action):
        return GOOD, 1.0, True, False, {}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert train(folder, f"env.id={__name__}:Cab", "env.frame_stack=2") == 0
    return folder


@pytest.fixture(scope="module")
def port(run):
    with hosting(paceline.policy_app(run)) as port:
        yield port


def seen(**parts):
    return {"observation": GOOD | parts}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (seen(**{"<b>": [1]}), "'<b>' should have the shape [2], not [1]"),
        (seen(**{"<b>": [[1, 2]]}), "not [1, 2]"),
        (seen(**{"<b>": [1, [2]]}), "'<b>' should hold only numbers"),
        (seen(**{"<b>": [1, "2"]}), "'<b>' should hold only numbers"),
        (seen(**{"<b>": [1, np.nan]}), "NaN in '<b>' at [1]"),
        (seen(**{"<b>": [-1e39, 1]}), "-1e+39 in '<b>' at [0]"),
        (seen(gear=0), "'gear' is 0, which is not in"),
        (seen(gear=1.5), "'gear' is 1.5, which is not in"),
        (seen(speed=3), "unknown key 'speed'"),
        ({"observation": {"gear": 1}}, "lacks '<b>'"),
        ({"observation": [1, 2]}, "should be an object with the keys"),
        ({"info": {"action_mask": [0, 0, 0]}}, "action_mask allows no action"),
        ({"info": {"action_mask": [1, 1]}}, "action_mask [1, 1] does not fit"),
        ({"info": {"action_mask": [1, np.nan, 1]}}, "action_mask cannot be read"),
        ({"info": {}}, "keeps to an action_mask"),
        ({"done": True}, "unknown field `done`"),
        ({"reward": np.inf}, "reward is inf"),
        ({"reward": "1"}, "$.reward"),
        ({"terminated": 2}, "$.terminated"),
        ({"session": "s" * 257}, "$.session"),
    ],
)
def test_a_wrong_part_is_named(port, change, words):
    status, reply = Caller(port).request("/act", json.dumps(CALL | change))
    assert status == 422 and words in reply["detail"]


def test_a_nan_as_c_prints_it_is_named(port):
    status, reply = Caller(port).request("/act", json.dumps(CALL).replace("0.25", "-nan"))
    assert status == 422 and "NaN in '<b>' at [1]" in reply["detail"]


def test_the_mask_may_be_in_the_observation_and_a_last_one_may_allow_nothing(port):
    caller = Caller(port, "masks")
    assert [caller.act(GOOD | {"action_mask": mask}) for mask in np.eye(3, dtype=int)] == [0, 1, 2]
    assert caller.act(GOOD, terminated=True, info={"action_mask": [0, 0, 0]}) is None


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=3)
    | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*GOOD, "action_mask"]), inner)
    ),
    max_leaves=6,
)
BODIES = st.one_of(
    st.dictionaries(st.sampled_from([*CALL, "terminated", "\ud800"]), JSON, min_size=1).map(CALL.__or__),
    st.dictionaries(st.sampled_from([*GOOD, "action_mask"]), JSON, min_size=1).map(
        lambda d: CALL | seen(**d)
    ),
    JSON.map(lambda mask: CALL | {"info": {"action_mask": mask}}),
    JSON,
).map(lambda body: json.dumps(body).encode())
CUT = st.tuples(BODIES, st.integers(0, 99), st.binary(max_size=2)).map(
    lambda t: t[0][: t[1]] + t[2] + t[0][t[1] + 1 :]
)


def test_no_malformed_body_gets_a_5xx_or_harms_another_session(run, port):
    caller, bystander, agent = Caller(port), Caller(port, "bystander"), paceline.load(run)
    rng, statuses = np.random.default_rng(0), set()

    @settings(max_examples=200, derandomize=True, database=None, deadline=None)
    @given(BODIES | CUT | st.just(b"[" * 100_000))
    def send(body):
        status, reply = caller.request("/act", body)
        statuses.add(status)
        assert (
            reply["action"] in (0, 1, 2, None) if status == 200 else 400 <= status < 500 and reply["detail"]
        )
        own = GOOD | {"<b>": rng.uniform(0, 9, 2), "action_mask": [1, 1, 1]}
        assert bystander.act(own) == agent.act(own)

    send()
    assert statuses >= {200, 400, 422}


def test_input_past_the_limits_is_refused_before_it_has_all_arrived(port):
    start = b"POST /act HTTP/1.1\r\nHost: localhost\r\n"
    chunk = b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + b" " * 1_050_000
    for rest in (b"Content-Length: 1050000\r\n\r\n", chunk):
        with socket.create_connection(("127.0.0.1", port), timeout=5) as link:
            link.sendall(start + rest)
            assert link.recv(12) == b"HTTP/1.1 413"
    with socket.create_connection(("127.0.0.1", port), timeout=5) as link:
        link.sendall(start + b"Padding: " + b"x" * 66_000)
        assert link.recv(12) == b""


def test_without_a_token_only_programs_on_this_machine_are_answered(run, port, monkeypatch):
    async def status(client, headers):
        transport = httpx.ASGITransport(paceline.policy_app(run), client=(client, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as link:
            return (await link.post("/act", json=CALL, headers=headers)).status_code

    page, token = {"Origin": "http://localhost:1"}, {"Authorization": "Bearer secret"}
    cases = [("127.0.0.1", {}), ("127.0.0.1", page), ("192.0.2.1", {}), ("192.0.2.1", token)]
    assert [asyncio.run(status(*case)) for case in cases] == [200, 403, 401, 401]
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    assert [asyncio.run(status(*case)) for case in cases] == [401, 401, 401, 200]


def test_the_routes_describe_themselves(port):
    get = Caller(port).request
    assert get("/spaces")[1] == {
        "observation": {
            "<b>": {"low": [0, 0], "high": [None, None], "shape": [2], "dtype": "float32"},
            "gear": {"choices": 2, "start": 1},
            "action_mask": {"choices": [2, 2, 2]},
        },
        "action": {"choices": 3},
    }
    document = get("/openapi.json")[1]
    assert set(OpenAPI(**document).paths) == {"/act", "/spaces", "/health"}
    schema = document["paths"]["/act"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    valid = jsonschema.Draft202012Validator(schema).is_valid
    assert valid(CALL) and not valid(CALL | seen(**{"<b>": [1]})) and not valid(CALL | {"done": True})
    page = get("/docs")[1]
    assert "POST /act" in page and "&quot;&lt;b&gt;&quot;" in page
