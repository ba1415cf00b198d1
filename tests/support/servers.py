"""`paceline hub` and `paceline dashboard` as real processes on loopback."""

import re

import requests

from paceline.web.access import TOKEN_VARIABLE
from tests.support.commands import spawn

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Server:
    def __init__(self, command, *arguments, port=0, token=None):
        """A hub always has a token, and a dashboard only if it is given one."""
        token = TOKEN if command == "hub" else token
        self.process = spawn(command, *arguments, "--port", port, env={TOKEN_VARIABLE: token or ""})
        self.said = ""
        self.port = int(self._wait_for(r" at http://\S+:(\d+)"))
        self.url = f"http://127.0.0.1:{self.port}"
        self.link = self._wait_for(r"(http://\S+key=\w+)") if token and command != "serve" else self.url + "/"

    def _wait_for(self, pattern):
        while not (found := re.search(pattern, self.said)):
            line = self.process.stdout.readline()
            assert line, self.said
            self.said += line
        return found[1]

    def get(self, path, headers=BEARER, **options):
        return requests.get(self.url + path, headers=headers, timeout=30, **options)

    def upload(self, body, headers=BEARER, **options):
        return requests.post(f"{self.url}/upload", body, headers=headers, timeout=30, **options)

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        self.process.stdout.close()
