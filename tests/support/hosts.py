"""Test hosts: Linux namespaces with no route to anywhere else. Whatever runs on one ends with it."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import psutil

from tests.support.commands import ROOT, require, require_program, wait_until

AS_ROOT = [] if os.geteuid() == 0 else ["--map-root-user"]
NAMESPACES = ["--net", "--pid", "--mount"]


@cache
def _may_unshare():
    return subprocess.run(["unshare", *AS_ROOT, *NAMESPACES, "--fork", "true"]).returncode == 0


class Host:
    def __init__(self, home, env, beside=None):
        """A host made `beside` another can be linked to it."""
        for program in ("unshare", "nsenter", "ip"):
            require_program(program)
        require(_may_unshare(), "the right to make namespaces")
        home.mkdir(parents=True)
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "WANDB_"))
        }
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        inherited["RAY_worker_niceness"] = "0"  # At Ray's usual 15, the test beside them starves its workers.
        self.home, self.env = home, {**inherited, "HOME": str(home), "PATH": path, **env}
        start = [*beside.enter(), "unshare"] if beside else ["unshare", *AS_ROOT]
        # The shell is process 1 there, and reaps orphans.
        command = [*start, *NAMESPACES, "--fork", "--mount-proc", "--kill-child", "bash", "-c", "cat; true"]
        self._keeper = psutil.Popen(command, stdin=subprocess.PIPE)
        cat = wait_until(lambda: [p for p in self._keeper.children(recursive=True) if p.name() == "cat"])
        self.init = cat[0].parent()
        self.run("ip", "link", "set", "lo", "up")

    def enter(self, cwd=ROOT):
        user = ["--user", "--preserve-credentials"] if AS_ROOT else []
        return ["nsenter", f"--target={self.init.pid}", *user, *NAMESPACES, "env", f"--chdir={cwd}"]

    def start(self, *command, cwd=ROOT, env=None):
        return psutil.Popen(
            [*self.enter(cwd), *map(str, command)],
            env={**self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, **options):
        process = self.start(*command, **options)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    def inner_pid(self, other):
        """The number by which this host knows the first process of a host made beside it."""
        status = Path(f"/proc/{other.init.pid}/status").read_text().splitlines()
        return next(line for line in status if line.startswith("NSpid")).split()[-2]

    def power_off(self):
        if self._keeper.poll() is None:
            self.init.kill()
            self._keeper.communicate()
