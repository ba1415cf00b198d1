"""Helpers that start an SCR server and wait for processes to end."""

import subprocess
import sys

from tests.support.commands import ROOT, is_gone, wait_until

SERVER = [sys.executable, "-m", "paceline", "torcs", "serve"]


def all_end(processes, seconds=10):
    return wait_until(lambda: all(map(is_gone, processes)), seconds)


class RunningServer:
    """Runs `paceline torcs serve` on a free port."""

    def __init__(self, *arguments):
        command = [*SERVER, "--port", "0", *arguments]
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as output:
            self.port = int(output.readline().rpartition(":")[2])

    def close(self):
        self.process.terminate()
        self.process.wait(10)
