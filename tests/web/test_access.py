import asyncio
import base64

import pytest

from paceline.platform.cli import main
from paceline.web.access import TOKEN_VARIABLE, AccessControl, page_key

LOCAL, BEARER = {"host": "localhost:8470"}, {"authorization": "Bearer right"}
PASSWORD = {"authorization": "Basic " + base64.b64encode(b"anyone:right").decode()}


def status(bound_to, path, headers, token="right", version="1.1"):
    sent = []

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})

    async def send(message):
        sent.append(message)

    path, _, query = path.partition("?")
    scope = {"type": "http", "path": path, "query_string": query.encode(), "http_version": version}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    asyncio.run(AccessControl(app, token, bound_to, ["/upload"])(scope, None, send))
    return sent[0]["status"]


@pytest.mark.parametrize(
    ("bound_to", "path", "headers", "expected"),
    [
        ("127.0.0.1", "/", LOCAL, 401),
        ("127.0.0.1", f"/?key={page_key('right')}", LOCAL, 200),
        ("127.0.0.1", f"/?key={page_key('wrong')}", LOCAL, 401),
        ("127.0.0.1", "/?key=%FF", LOCAL, 401),
        ("127.0.0.1", f"/upload?key={page_key('right')}", LOCAL, 401),
        ("127.0.0.1", "/upload", {"authorization": f"Bearer {page_key('right')}"}, 401),
        ("127.0.0.1", "/upload", LOCAL, 401),
        ("127.0.0.1", "/upload", BEARER, 200),
        ("127.0.0.1", "/upload", PASSWORD, 401),
        *(
            ("0.0.0.0", path, LOCAL, 401)
            for path in ("/", "/state", "/plotly.js", "/static/page.js", "/none")
        ),
        ("0.0.0.0", "/state", BEARER, 200),
        ("0.0.0.0", "/state", PASSWORD, 200),
        ("0.0.0.0", "/state", {"authorization": "Bearer wröng"}, 401),
        ("0.0.0.0", "/state", {"authorization": "Basic %%%"}, 401),
    ],
)
def test_who_gets_in(bound_to, path, headers, expected):
    assert status(bound_to, path, headers) == expected


@pytest.mark.parametrize(
    ("headers", "version", "expected"),
    [
        (LOCAL, "1.1", 200),
        ({"host": "[::1]:8470"}, "1.1", 200),
        (LOCAL, "1.0", 401),
        ({"host": "rebound.example"}, "1.1", 401),
        ({**LOCAL, "x-forwarded-for": "192.0.2.1"}, "1.1", 401),
        ({**LOCAL, "x-real-ip": "192.0.2.1"}, "1.1", 401),
    ],
)
def test_without_a_token_only_a_direct_local_visitor_gets_in(headers, version, expected):
    assert status("127.0.0.1", "/", headers, token=None, version=version) == expected


def test_an_empty_token_does_not_match_a_missing_one():
    assert status("0.0.0.0", "/", {"authorization": "Bearer "}, token=None) == 401


@pytest.mark.parametrize("command", ["dashboard . --host 0.0.0.0", "hub", "join http://127.0.0.1:1"])
def test_nothing_that_needs_a_token_starts_without_one(monkeypatch, capsys, command):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert main(command.split()) == 2
    assert f"needs a token. Set {TOKEN_VARIABLE}" in capsys.readouterr().err
