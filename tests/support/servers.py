"""`paceline hub` and `paceline dashboard` as real processes on loopback."""

import re

import requests

from paceline.web.access import TOKEN_VARIABLE
from tests.support.commands import spawn

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Server:
    def __init__(self, *arguments, port=0):
        self.process = spawn(*arguments, "--port", port, env={TOKEN_VARIABLE: TOKEN})
        self.said = ""
        while not (found := re.search(r" at http://\S+:(\d+)", self.said)):
            line = self.process.stdout.readline()
            assert line, self.said
            self.said += line
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.link = self.url + "/"

    def get(self, path, headers=BEARER, **options):
        return requests.get(self.url + path, headers=headers, timeout=30, **options)

    def upload(self, body, headers=BEARER, **options):
        return requests.post(f"{self.url}/upload", body, headers=headers, timeout=30, **options)

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        self.process.stdout.close()
