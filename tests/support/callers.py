"""Programs that call the protocol of `serve` and `env=remote`, as plainly as a user's would."""

import http.client
import json
import threading
import time
from contextlib import contextmanager, suppress

from paceline.platform.serving.connections import server_options
from paceline.platform.serving.limits import SERVING_LIMITS
from paceline.web.server import listen, serving

REMOTE = "env=remote", "env.kwargs.observation={low:[null],high:[null]}", "env.kwargs.action={choices:2}"


class Caller:
    """One connection, whose calls name one session."""

    def __init__(self, port, session=None, headers=None):
        self.link = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.named, self.headers = {} if session is None else {"session": session}, headers or {}

    def request(self, path, body=None):
        self.link.request("GET" if body is None else "POST", path, body, self.headers)
        reply = self.link.getresponse()
        text = reply.read()
        return reply.status, json.loads(text) if "json" in reply.headers["content-type"] else text.decode()

    def post(self, observation, **rest):
        body = {"observation": observation, **self.named, **rest}
        return self.request("/act", json.dumps(body, default=lambda array: array.tolist()).encode())

    def act(self, observation, **rest):
        status, reply = self.post(observation, **rest)
        assert status == 200, reply
        return reply["action"]

    def wait_until_healthy(self, seconds=120):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(OSError):
                if self.request("/health")[0] == 200:
                    return self
            self.link.close()
            time.sleep(0.05)
        raise TimeoutError("the server never became healthy")

    def play(self, env, seed=None):
        """Plays episodes until a call is refused, and returns that reply's status."""
        while True:
            observation, info = env.reset(seed=seed)
            status, reply = self.post(observation, info=info)
            while status == 200 and reply["action"] is not None:
                observation, reward, terminated, truncated, info = env.step(reply["action"])
                status, reply = self.post(
                    observation, reward=reward, terminated=terminated, truncated=truncated, info=info
                )
            if status != 200:
                return status
            seed = None


@contextmanager
def hosting(app):
    """Serves an app on a thread as `paceline serve` would, and yields its port."""
    with listen("127.0.0.1", 0) as listener, serving(app, listener, **server_options(SERVING_LIMITS)):
        yield listener.getsockname()[1]


@contextmanager
def simulators(port, make_env, count=2):
    """Plays on threads from when the port opens. The list gets the status with which each was sent away."""
    statuses = []

    def play(number):
        statuses.append(Caller(port, str(number)).wait_until_healthy().play(make_env(), seed=number))

    threads = [threading.Thread(target=play, args=(number,), daemon=True) for number in range(count)]
    for thread in threads:
        thread.start()
    yield statuses
    for thread in threads:
        thread.join(30)
