import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).parents[3]
SERVER = [sys.executable, "-c", "import sys, paceline.envs.torcs.server as s; sys.exit(s.main(sys.argv[1:]))"]


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("PACELINE_REQUIRE_TORCS") == "1" else pytest.skip)(f"needs {what}")


def all_end(processes, seconds=10):
    """Whether they all end in time. An orphan that nobody has reaped yet has ended."""

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(running, processes))


class RunningServer:
    """`paceline torcs serve` on a free port."""

    def __init__(self, *arguments):
        command = [*SERVER, "--port", "0", *arguments]
        self.process = subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as output:
            self.port = int(output.readline().rpartition(":")[2])

    def close(self):
        self.process.terminate()
        self.process.wait(10)
